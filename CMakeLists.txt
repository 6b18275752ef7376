cmake_minimum_required(VERSION 3.25)
project(fastframes LANGUAGES C CXX)

option(FASTFRAMES_NATIVE_TESTS "Build the core's tests instead of the Python modules" OFF)
option(FASTFRAMES_WERROR "Treat warnings as errors" OFF)
set(FASTFRAMES_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(NOT MSVC)
  set(warnings -Wall -Wextra -Wshadow -Wconversion $<$<BOOL:${FASTFRAMES_WERROR}>:-Werror>)
endif()
if(FASTFRAMES_SANITIZE)
  add_compile_options(-fsanitize=${FASTFRAMES_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${FASTFRAMES_SANITIZE})
endif()

if(FASTFRAMES_NATIVE_TESTS)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
find_package(Threads REQUIRED)
include(cmake/lz4.cmake)

file(GLOB core_sources CONFIGURE_DEPENDS csrc/core/*/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/avx[0-9]+\\.cpp$")
add_library(core STATIC ${core_sources})
target_include_directories(core PUBLIC csrc/core)
target_compile_options(core PRIVATE ${warnings})
target_link_libraries(core PUBLIC lz4 Threads::Threads)

# Only these two files are compiled for more than the baseline. kernels/dispatch.cpp checks the CPU.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT MSVC
   AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  set(x86 ON)
  set(avx2 -mavx2 -mbmi -mbmi2 -mpopcnt)
  # GCC 12 reports the deliberately undefined operands inside its own AVX-512 intrinsics.
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512vbmi -mavx512vbmi2 -mprfchw
             $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
             $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>)
  foreach(level avx2 avx512)
    target_sources(core PRIVATE csrc/core/kernels/${level}.cpp)
    set_source_files_properties(csrc/core/kernels/${level}.cpp PROPERTIES COMPILE_OPTIONS "${${level}}")
  endforeach()
  target_compile_definitions(core PUBLIC FASTFRAMES_X86)
endif()

if(FASTFRAMES_NATIVE_TESTS)
  add_subdirectory(tests/native)
else()
  add_subdirectory(csrc/bindings)
endif()
