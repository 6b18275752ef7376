# The compilers for other systems must see this one header, and nothing else of the system's.
find_file(DOCTEST_HEADER doctest/doctest.h PATHS /usr/include /usr/local/include /opt/homebrew/include)
if(NOT DOCTEST_HEADER)
  message(FATAL_ERROR "The core's tests need doctest: install Debian's doctest-dev or Homebrew's "
                      "doctest, or pass -DDOCTEST_HEADER=PATH/doctest.h.")
endif()
configure_file("${DOCTEST_HEADER}" include/doctest/doctest.h COPYONLY)
add_library(doctest INTERFACE)
target_include_directories(doctest SYSTEM INTERFACE "${CMAKE_CURRENT_BINARY_DIR}/include")
# An exception inside an assertion must pass through it: tests expect refusals and failed allocations.
target_compile_definitions(doctest INTERFACE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                             DOCTEST_CONFIG_NO_TRY_CATCH_IN_ASSERTS)

# doctest's own code is not under test, and is slow to optimise.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

function(add_tests target)
  add_executable(${target} ${ARGN})
  target_compile_options(${target} PRIVATE ${warnings})
  target_link_libraries(${target} PRIVATE core doctest)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_tests(native_tests ${sources})
# The files whose tests start threads, for ThreadSanitizer.
add_tests(thread_tests main.cpp allocations.cpp fixtures.cpp growth_test.cpp packets_test.cpp threads_test.cpp)
