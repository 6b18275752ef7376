cmake_minimum_required(VERSION 3.25)
project(fastframes LANGUAGES C CXX)

set(FASTFRAMES_BUILD modules CACHE STRING "The Python `modules`, the core's `tests`, or `nothing`")
option(FASTFRAMES_FUZZ "With the native tests and Clang, also build the fuzzer" OFF)
option(FASTFRAMES_WERROR "Treat warnings as errors" OFF)
set(FASTFRAMES_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

# For an editable install whose modules `make modules` builds, in a folder that is kept.
if(FASTFRAMES_BUILD STREQUAL nothing)
  return()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

if(MSVC)
  # The kernels' tables are computed while compiling.
  add_compile_options(/utf-8 /bigobj $<$<CXX_COMPILER_ID:MSVC>:/constexpr:steps10000000>)
else()
  # A fused multiply and add rounds once, so floats would differ between CPUs and kernel sets.
  add_compile_options(-ffp-contract=off)
  set(warnings -Wall -Wextra -Wshadow -Wconversion $<$<BOOL:${FASTFRAMES_WERROR}>:-Werror>)
endif()
if(WIN32)
  add_compile_definitions(NOMINMAX WIN32_LEAN_AND_MEAN _CRT_SECURE_NO_WARNINGS)
endif()
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # On Windows, GCC keeps vectors on a stack that it has not aligned for them.
  add_compile_options(-Wa,-muse-unaligned-vector-move)
endif()
if(FASTFRAMES_SANITIZE)
  add_compile_options(-fsanitize=${FASTFRAMES_SANITIZE} -fno-sanitize-recover=all -O1 -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${FASTFRAMES_SANITIZE})
endif()
if(FASTFRAMES_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(FASTFRAMES_BUILD STREQUAL tests)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
find_package(Threads REQUIRED)
include(cmake/lz4.cmake)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS csrc/core/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "(avx[0-9]+|neon)\\.cpp$")
if(WIN32)
  list(FILTER core_sources EXCLUDE REGEX "_posix\\.cpp$")
else()
  list(FILTER core_sources EXCLUDE REGEX "_windows\\.cpp$")
endif()
add_library(core STATIC ${core_sources})
target_include_directories(core PUBLIC csrc/core)
target_compile_options(core PRIVATE ${warnings})
target_link_libraries(core PUBLIC lz4 Threads::Threads)
# Parsing these takes longer than compiling most files.
target_precompile_headers(core PUBLIC <algorithm> <functional> <map> <memory> <mutex> <span>
                                      <string> <unordered_map> <vector>)

# Only the vector kernels are compiled for more than the baseline. kernels/dispatch.cpp checks the
# CPU. They need GCC or Clang and a single target: MSVC and universal builds get the portable set.
set(processor ${CMAKE_SYSTEM_PROCESSOR})
if(MSVC OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  set(processor other)
elseif(APPLE AND CMAKE_OSX_ARCHITECTURES)
  set(processor "${CMAKE_OSX_ARCHITECTURES}")
endif()
if(processor MATCHES "^(x86_64|AMD64|amd64)$")
  set(avx2 -mavx2 -mbmi -mbmi2 -mf16c -mfma -mpopcnt)
  # GCC 12 reports the deliberately undefined operands inside its own AVX-512 intrinsics.
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512vbmi -mavx512vbmi2 -mavx512vpopcntdq
             -mgfni -mvpclmulqdq -mprfchw
             $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>
             $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>)
  foreach(level avx2 avx512)
    file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/core/kernels/*${level}.cpp)
    target_sources(core PRIVATE ${kernel_sources})
    set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "${${level}}"
                                SKIP_PRECOMPILE_HEADERS ON)
  endforeach()
  target_compile_definitions(core PUBLIC FASTFRAMES_X86)
elseif(processor MATCHES "^(aarch64|arm64)$" AND (APPLE OR LINUX))
  file(GLOB kernel_sources CONFIGURE_DEPENDS csrc/core/kernels/*neon.cpp)
  target_sources(core PRIVATE ${kernel_sources})
  if(LINUX)
    set_source_files_properties(csrc/core/kernels/neon.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                                COMPILE_OPTIONS -march=armv8-a+crc)
  endif()
  target_compile_definitions(core PUBLIC FASTFRAMES_NEON)
endif()

if(FASTFRAMES_BUILD STREQUAL tests)
  add_subdirectory(tests/native)
  if(FASTFRAMES_FUZZ)
    add_subdirectory(tests/fuzz)
  endif()
else()
  add_subdirectory(csrc/bindings)
endif()
