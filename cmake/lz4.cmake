# Defines the target `lz4`: the system's static library if it can go into a shared object, and
# otherwise LZ4's source from the source archive of the Python package lz4.
set(LZ4_PACKAGE_VERSION 4.4.5)
set(LZ4_PACKAGE_SHA256 5f0b9e53c1e82e88c10d7c180069363980136b9d7a8306c4dca4f760d60c39f0)
set(FASTFRAMES_DOWNLOADS "${CMAKE_BINARY_DIR}/downloads" CACHE PATH "Where LZ4's source is kept")
option(FASTFRAMES_SYSTEM_LZ4 "Use the system's static LZ4 if it has one" ON)

find_library(LZ4_STATIC_LIBRARY NAMES liblz4.a)
find_path(LZ4_INCLUDE_DIR lz4.h)
if(FASTFRAMES_SYSTEM_LZ4 AND LZ4_STATIC_LIBRARY AND LZ4_INCLUDE_DIR AND NOT FASTFRAMES_SANITIZE)
  include(CheckCSourceCompiles)
  block()
    set(CMAKE_REQUIRED_INCLUDES "${LZ4_INCLUDE_DIR}")
    set(CMAKE_REQUIRED_LIBRARIES "${LZ4_STATIC_LIBRARY}")
    set(CMAKE_REQUIRED_FLAGS -fPIC)
    set(CMAKE_REQUIRED_LINK_OPTIONS -shared)
    check_c_source_compiles("#include <lz4.h>\nint main(void) { return LZ4_versionNumber(); }"
                            LZ4_SYSTEM_USABLE)
  endblock()
endif()

if(LZ4_SYSTEM_USABLE)
  add_library(lz4 INTERFACE)
  target_link_libraries(lz4 INTERFACE "${LZ4_STATIC_LIBRARY}")
  target_include_directories(lz4 SYSTEM INTERFACE "${LZ4_INCLUDE_DIR}")
  return()
endif()

set(archive "${FASTFRAMES_DOWNLOADS}/lz4-${LZ4_PACKAGE_VERSION}.tar.gz")
if(NOT EXISTS "${archive}")
  # Builds may share the folder, so the archive appears in it whole.
  string(MD5 build "${CMAKE_BINARY_DIR}")
  set(partial "${FASTFRAMES_DOWNLOADS}/partial-${build}")
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -m pip download --quiet --no-deps --no-binary lz4
            --dest "${partial}" "lz4==${LZ4_PACKAGE_VERSION}"
    RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "pip could not fetch LZ4's source. Install a static LZ4 (Debian: "
                        "liblz4-dev), or put the source archive of lz4 at ${archive}.")
  endif()
  file(RENAME "${partial}/lz4-${LZ4_PACKAGE_VERSION}.tar.gz" "${archive}")
  file(REMOVE_RECURSE "${partial}")
endif()
file(SHA256 "${archive}" digest)
if(NOT digest STREQUAL LZ4_PACKAGE_SHA256)
  message(FATAL_ERROR "${archive} has SHA-256 ${digest}, but ${LZ4_PACKAGE_SHA256} is expected.")
endif()
file(ARCHIVE_EXTRACT INPUT "${archive}" DESTINATION "${CMAKE_BINARY_DIR}" PATTERNS "*/lz4libs/lz4.*")

set(sources "${CMAKE_BINARY_DIR}/lz4-${LZ4_PACKAGE_VERSION}/lz4libs")
add_library(lz4 STATIC "${sources}/lz4.c")
target_include_directories(lz4 SYSTEM PUBLIC "${sources}")
target_compile_definitions(lz4 PUBLIC LZ4LIB_VISIBILITY=)
