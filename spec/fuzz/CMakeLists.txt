option(FINLUA_FUZZ "Build the libFuzzer program; run.sh sets this" OFF)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/libfuzzer\\.c$")
add_library(fuzz_targets STATIC ${sources})
target_include_directories(fuzz_targets PUBLIC .. ../../engine)
target_include_directories(fuzz_targets SYSTEM PRIVATE ${LUA_INCLUDE_DIRS})
target_link_libraries(fuzz_targets PUBLIC finlua_static)

# Deferred, since the folder above has yet to make these programs.
cmake_language(DEFER DIRECTORY .. CALL target_link_libraries corpus_test PRIVATE fuzz_targets)
cmake_language(DEFER DIRECTORY .. CALL target_link_libraries property_test PRIVATE fuzz_targets)

if(FINLUA_FUZZ)
  add_executable(fuzzer libfuzzer.c)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
endif()
