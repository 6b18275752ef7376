# Zig's linker crashes on a bundle, so modules are linked as libraries, which Python loads as well.
# This is not in macos.cmake because CMake sets these flags after it has read a toolchain.
set(CMAKE_SHARED_MODULE_CREATE_C_FLAGS -shared)
set(CMAKE_SHARED_MODULE_CREATE_CXX_FLAGS -shared)
