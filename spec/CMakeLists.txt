add_subdirectory(fuzz)

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${tests})
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE ../engine)
  target_link_libraries(${name} PRIVATE finlua_static PkgConfig::CMOCKA)
endforeach()
target_link_libraries(tables_test PRIVATE sqlite3)
target_include_directories(workers_test SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})

# Runs busted. Unlike the system's lua5.4, it can load a module built with sanitizers.
add_executable(spec_lua support/lua.c)
target_include_directories(spec_lua SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})
target_link_libraries(spec_lua PRIVATE ${LUA_LINK_LIBRARIES})
set_target_properties(spec_lua PROPERTIES OUTPUT_NAME lua)

# The stores that only the contract opens, as a Lua module beside finlua.so.
add_library(spec_stores MODULE contract/stores.c ${finlua_objects})
target_include_directories(spec_stores PRIVATE ../engine ../engine/include ..)
target_include_directories(spec_stores SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})
target_link_libraries(spec_stores PRIVATE ${finlua_libraries})
target_link_options(spec_stores PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/engine/install/module.map)
set_target_properties(spec_stores PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lua)

file(GLOB simulation CONFIGURE_DEPENDS simulation/*.c)
add_executable(simulate ${simulation})
target_include_directories(simulate PRIVATE ../engine)
target_link_libraries(simulate PRIVATE finlua_static)

file(GLOB starvation CONFIGURE_DEPENDS starvation/*.c)
add_executable(starve ${starvation})
target_include_directories(starve PRIVATE ../engine)
target_include_directories(starve SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})
target_link_libraries(starve PRIVATE finlua_static)
foreach(function malloc calloc realloc strdup strndup realpath free)
  target_link_options(starve PRIVATE LINKER:--wrap=${function})
endforeach()

add_executable(door_host doors/host.c)
target_link_libraries(door_host PRIVATE finlua_static)
