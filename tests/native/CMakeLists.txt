file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(native_tests ${sources})
target_compile_options(native_tests PRIVATE ${warnings})
target_link_libraries(native_tests PRIVATE core)
