file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(native_tests ${sources})
target_compile_options(native_tests PRIVATE ${warnings})
target_link_libraries(native_tests PRIVATE core)
# Inlined into its callers, the replaced operator delete looks mismatched to GCC.
set_source_files_properties(allocations.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
