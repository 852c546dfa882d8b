cmake_minimum_required(VERSION 3.21)

file(STRINGS engine/include/finlua/common.h version_line REGEX "define FINLUA_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(finlua VERSION ${version} LANGUAGES C
        DESCRIPTION "Kubernetes finalizers that are written in Lua")

option(FINLUA_TESTS "Build the C tests" OFF)
option(FINLUA_WERROR "Treat warnings as errors" OFF)
option(FINLUA_INSTALL "Have rules for installing" ${PROJECT_IS_TOP_LEVEL})
set(FINLUA_SANITIZE "" CACHE STRING "What to give -fsanitize, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat-security -Wvla)
if(FINLUA_WERROR)
  add_compile_options(-Werror)
endif()
if(FINLUA_SANITIZE)
  add_compile_options(-fsanitize=${FINLUA_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FINLUA_SANITIZE})
endif()

include(GNUInstallDirs)
find_package(PkgConfig REQUIRED)
pkg_search_module(LUA REQUIRED lua5.4 lua-5.4 lua54 lua>=5.4)
if(NOT LUA_VERSION MATCHES "^5\\.4(\\.|$)")
  message(FATAL_ERROR "finlua needs Lua 5.4, and pkg-config finds only Lua ${LUA_VERSION}. Install "
                      "Lua 5.4's development files, or add their folder to PKG_CONFIG_PATH.")
endif()
pkg_check_modules(CURL REQUIRED libcurl>=7.87)
pkg_check_modules(MHD REQUIRED libmicrohttpd>=0.9.71)
pkg_check_modules(CJSON REQUIRED libcjson>=1.7.15)
pkg_check_modules(YAML REQUIRED yaml-0.1)
pkg_check_modules(CRYPTO REQUIRED libcrypto)
pkg_check_modules(ZLIB REQUIRED zlib)
pkg_check_modules(EXPAT REQUIRED expat)
find_path(LIBPQ_INCLUDE_DIR libpq-fe.h PATH_SUFFIXES postgresql REQUIRED) # the library is loaded on demand
find_library(EV_LIBRARY ev REQUIRED)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)
find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)

# One object library for each layer, which sees only the third-party headers it is given.
set(finlua_objects "")
function(finlua_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "INCLUDES;SOURCES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(finlua_${name} OBJECT ${sources} ${arg_SOURCES})
  target_include_directories(finlua_${name} PRIVATE engine engine/include .)
  target_include_directories(finlua_${name} SYSTEM PRIVATE ${arg_INCLUDES})
  set(finlua_objects ${finlua_objects} $<TARGET_OBJECTS:finlua_${name}> PARENT_SCOPE)
endfunction()

# Compiles the files that match the further arguments into embedded_PART.c.
function(finlua_embed part)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  add_custom_command(
    OUTPUT embedded_${part}.c
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DPART=${part}
            -DOUTPUT=${PROJECT_BINARY_DIR}/embedded_${part}.c -P ${PROJECT_SOURCE_DIR}/bindings/lua/embed.cmake
    DEPENDS ${files} bindings/lua/embed.cmake
    VERBATIM)
endfunction()
finlua_embed(library bindings/lua/*.lua scripts/*.lua)
finlua_embed(program engine/cli/*.lua engine/install/chart/* examples/monitoring/alerts.yaml)

finlua_layer(base engine/base INCLUDES ${CJSON_INCLUDE_DIRS} ${YAML_INCLUDE_DIRS} ${CRYPTO_INCLUDE_DIRS}
             ${EXPAT_INCLUDE_DIRS})
finlua_layer(object engine/object)
finlua_layer(core engine/core)
finlua_layer(client engine/client)
finlua_layer(reconcile engine/reconcile)
finlua_layer(store engine/store)
finlua_layer(kube engine/kube INCLUDES ${NANOPB_INCLUDE_DIR})
finlua_layer(io engine/io INCLUDES ${CURL_INCLUDE_DIRS} ${MHD_INCLUDE_DIRS} ${ZLIB_INCLUDE_DIRS}
             ${LIBPQ_INCLUDE_DIR})
finlua_layer(script engine/script INCLUDES ${LUA_INCLUDE_DIRS})
finlua_layer(bindings bindings/lua INCLUDES ${LUA_INCLUDE_DIRS} SOURCES ${PROJECT_BINARY_DIR}/embedded_library.c)
finlua_layer(offline engine/offline INCLUDES ${LUA_INCLUDE_DIRS})
finlua_layer(daemon engine/daemon INCLUDES ${LUA_INCLUDE_DIRS})
finlua_layer(api engine/api INCLUDES ${LUA_INCLUDE_DIRS})

# As plain paths and flags, so that the installed package needs no other.
set(finlua_libraries ${CURL_LINK_LIBRARIES} ${CJSON_LINK_LIBRARIES} ${YAML_LINK_LIBRARIES}
                     ${CRYPTO_LINK_LIBRARIES} ${MHD_LINK_LIBRARIES} ${ZLIB_LINK_LIBRARIES}
                     ${EXPAT_LINK_LIBRARIES} ${EV_LIBRARY} ${NANOPB_LIBRARY} -pthread -lm -ldl)
set(finlua_libraries_with_lua ${LUA_LINK_LIBRARIES} ${finlua_libraries})

add_library(finlua_static STATIC ${finlua_objects})
add_library(finlua_shared SHARED ${finlua_objects})
add_library(finlua::static ALIAS finlua_static)
add_library(finlua::finlua ALIAS finlua_shared)
foreach(library finlua_static finlua_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/engine/include>)
  target_link_libraries(${library} PRIVATE ${finlua_libraries_with_lua})
endforeach()
set_target_properties(finlua_static PROPERTIES OUTPUT_NAME finlua EXPORT_NAME static)
set_target_properties(finlua_shared PROPERTIES OUTPUT_NAME finlua EXPORT_NAME finlua
                                               VERSION ${PROJECT_VERSION} SOVERSION 1)

# A DNS look-up that was cancelled may still run in a thread, so neither library is ever unloaded.
target_link_options(finlua_shared PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/engine/install/exports.map)

file(GLOB cli_sources CONFIGURE_DEPENDS engine/cli/*.c)
list(FILTER cli_sources EXCLUDE REGEX "/main\\.c$")
add_library(finlua_commands OBJECT ${cli_sources} ${PROJECT_BINARY_DIR}/embedded_program.c)
target_include_directories(finlua_commands PUBLIC engine .)
target_include_directories(finlua_commands SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})
target_link_libraries(finlua_commands PRIVATE finlua_static)
add_executable(finlua_cli engine/cli/main.c)
target_link_libraries(finlua_cli PRIVATE finlua_commands finlua_static)
set_target_properties(finlua_cli PROPERTIES OUTPUT_NAME finlua)

# The module takes Lua from the program that loads it, and keeps its copy of the library to itself.
file(GLOB module_sources CONFIGURE_DEPENDS bindings/module/*.c)
add_library(finlua_module MODULE ${module_sources} ${finlua_objects})
target_include_directories(finlua_module PRIVATE engine engine/include .)
target_include_directories(finlua_module SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})
target_link_libraries(finlua_module PRIVATE ${finlua_libraries})
target_link_options(finlua_module PRIVATE LINKER:-z,nodelete
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/engine/install/module.map)
set_target_properties(finlua_module PROPERTIES PREFIX "" OUTPUT_NAME finlua
                                               LIBRARY_OUTPUT_DIRECTORY lua)

if(FINLUA_INSTALL)
  include(engine/install/install.cmake)
endif()
if(SKBUILD) # pip is building bindings/python
  install(FILES $<TARGET_FILE:finlua_shared> DESTINATION finlua RENAME libfinlua.so)
  install(TARGETS finlua_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  install(FILES LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  if(FINLUA_LICENCES) # a folder with those of the libraries that are linked in
    install(DIRECTORY ${FINLUA_LICENCES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
  endif()
endif()
if(FINLUA_TESTS)
  add_subdirectory(spec)
  add_subdirectory(examples/embed)
endif()
