# The C hosts. It stands alone: on an installed finlua, or with -DFINLUA_GIT=URL on a fetched one.
cmake_minimum_required(VERSION 3.21)
project(hosts C)

if(FINLUA_GIT)
  include(FetchContent)
  FetchContent_Declare(finlua GIT_REPOSITORY ${FINLUA_GIT} GIT_TAG main)
  FetchContent_MakeAvailable(finlua)
elseif(NOT TARGET finlua::finlua)
  find_package(finlua 0.1 REQUIRED)
endif()

add_executable(minimal minimal.c)
target_link_libraries(minimal PRIVATE finlua::static)

add_executable(libev_host libev.c)
target_link_libraries(libev_host PRIVATE finlua::finlua ev)

add_executable(uploads sqlite/uploads.c)
target_link_libraries(uploads PRIVATE finlua::finlua sqlite3)

find_package(PostgreSQL)
if(PostgreSQL_FOUND)
  add_executable(tenants postgres/tenants.c)
  target_link_libraries(tenants PRIVATE finlua::finlua PostgreSQL::PostgreSQL)
endif()
