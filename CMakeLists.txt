cmake_minimum_required(VERSION 3.21)

file(STRINGS engine/include/finlua/common.h version_line REGEX "define FINLUA_VERSION")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(finlua VERSION ${version} LANGUAGES C)

option(FINLUA_TESTS "Build the C tests" OFF)
option(FINLUA_WERROR "Treat warnings as errors" OFF)
option(FINLUA_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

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
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_search_module(LUA REQUIRED IMPORTED_TARGET lua5.4 lua-5.4 lua54 lua>=5.4)
pkg_check_modules(CURL REQUIRED IMPORTED_TARGET libcurl>=7.80)
pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson>=1.7.15)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(CRYPTO REQUIRED IMPORTED_TARGET libcrypto)
find_library(EV_LIBRARY ev REQUIRED)
find_library(NANOPB_LIBRARY protobuf-nanopb REQUIRED)
find_path(NANOPB_INCLUDE_DIR pb_decode.h PATH_SUFFIXES nanopb REQUIRED)

# One object library for each layer, which sees only the third-party headers it is given.
set(finlua_objects "")
function(finlua_layer name folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "INCLUDES;SOURCES")
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(finlua_${name} OBJECT ${sources} ${arg_SOURCES})
  target_include_directories(finlua_${name} PRIVATE engine engine/include .)
  target_include_directories(finlua_${name} SYSTEM PRIVATE ${arg_INCLUDES})
  set(finlua_objects ${finlua_objects} $<TARGET_OBJECTS:finlua_${name}> PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE lua_modules CONFIGURE_DEPENDS bindings/lua/*.lua scripts/*.lua)
add_custom_command(
  OUTPUT embedded.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
          -DOUTPUT=${PROJECT_BINARY_DIR}/embedded.c -P ${PROJECT_SOURCE_DIR}/bindings/embed.cmake
  DEPENDS ${lua_modules} bindings/embed.cmake
  VERBATIM)

finlua_layer(base engine/base INCLUDES ${CJSON_INCLUDE_DIRS} ${YAML_INCLUDE_DIRS} ${CRYPTO_INCLUDE_DIRS})
finlua_layer(object engine/object)
finlua_layer(core engine/core)
finlua_layer(store engine/store)
finlua_layer(kube engine/kube INCLUDES ${NANOPB_INCLUDE_DIR})
finlua_layer(io engine/io INCLUDES ${CURL_INCLUDE_DIRS})
finlua_layer(script engine/script INCLUDES ${LUA_INCLUDE_DIRS})
finlua_layer(bindings bindings INCLUDES ${LUA_INCLUDE_DIRS} SOURCES ${PROJECT_BINARY_DIR}/embedded.c)
finlua_layer(api engine/api INCLUDES ${LUA_INCLUDE_DIRS})

set(finlua_libraries PkgConfig::CURL PkgConfig::CJSON PkgConfig::YAML PkgConfig::CRYPTO
                     ${EV_LIBRARY} ${NANOPB_LIBRARY} m)

add_library(finlua STATIC ${finlua_objects})
target_include_directories(finlua INTERFACE engine/include)
target_link_libraries(finlua PRIVATE ${finlua_libraries} PkgConfig::LUA)

file(GLOB cli_sources CONFIGURE_DEPENDS engine/cli/*.c)
add_executable(finlua_cli ${cli_sources})
target_link_libraries(finlua_cli PRIVATE finlua Threads::Threads m)
set_target_properties(finlua_cli PROPERTIES OUTPUT_NAME finlua)

# The module takes Lua from the program that loads it.
add_library(finlua_module MODULE bindings/module/module.c bindings/module/testing.c
                                 ${finlua_objects})
target_include_directories(finlua_module PRIVATE engine engine/include .)
target_include_directories(finlua_module SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})
target_link_libraries(finlua_module PRIVATE ${finlua_libraries})
target_link_options(finlua_module PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(finlua_module PROPERTIES PREFIX "" OUTPUT_NAME finlua
                                               LIBRARY_OUTPUT_DIRECTORY lua)

install(TARGETS finlua_cli finlua)
install(TARGETS finlua_module DESTINATION ${CMAKE_INSTALL_LIBDIR}/lua/5.4)
install(DIRECTORY engine/include/finlua TYPE INCLUDE)

if(FINLUA_TESTS)
  add_subdirectory(spec)
endif()
