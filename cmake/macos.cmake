# A toolchain for macOS on Arm. It uses the Clang in the Python package ziglang, which brings the
# system's headers, so that package's `python` must be on the PATH.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)

execute_process(COMMAND python -c "import ziglang; print(ziglang.__path__[0], end='')"
                OUTPUT_VARIABLE folder COMMAND_ERROR_IS_FATAL ANY)
set(zig "${folder}/zig")
set(CMAKE_C_COMPILER "${zig}" cc -target aarch64-macos.11.0)
set(CMAKE_CXX_COMPILER "${zig}" c++ -target aarch64-macos.11.0)
foreach(language C CXX)
  set(CMAKE_${language}_ARCHIVE_CREATE "\"${zig}\" ar qcs <TARGET> <OBJECTS>")
  set(CMAKE_${language}_ARCHIVE_FINISH "")
endforeach()
set(CMAKE_DISABLE_PRECOMPILE_HEADERS ON)
set(CMAKE_INSTALL_NAME_TOOL true) # CMake asks for it, but nothing here is installed.

# Python's and NumPy's headers are those of the Linux that compiles, and NumPy's ask for this one.
file(CONFIGURE OUTPUT "${CMAKE_BINARY_DIR}/include/endian.h" CONTENT "#include <machine/endian.h>\n")
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES "${CMAKE_BINARY_DIR}/include")

set(CMAKE_USER_MAKE_RULES_OVERRIDE "${CMAKE_CURRENT_LIST_DIR}/macos_modules.cmake")
