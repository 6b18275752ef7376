# Makes `target` the module `fastframes.<package>._core`.
function(install_module target package)
  # Both modules have one name, and so would the import library and symbols that Windows adds.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${package}")
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "${folder}"
                        ARCHIVE_OUTPUT_DIRECTORY "${folder}" PDB_OUTPUT_DIRECTORY "${folder}")
  target_include_directories(${target} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_compile_definitions(${target} PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
  target_link_libraries(${target} PRIVATE core Python::NumPy)
  if(LINUX)
    target_link_options(${target} PRIVATE -Wl,--exclude-libs,ALL)
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION fastframes/${package})
endfunction()

file(GLOB cython_sources CONFIGURE_DEPENDS *.pyx *.pxi *.pxd)
add_custom_command(
  OUTPUT frames.cpp
  COMMAND Python::Interpreter -m cython --cplus --module-name fastframes._frames._core
          $<$<BOOL:${FASTFRAMES_WERROR}>:-Werror> -I "${CMAKE_CURRENT_SOURCE_DIR}"
          "${CMAKE_CURRENT_SOURCE_DIR}/frames.pyx" -o frames.cpp
  DEPENDS ${cython_sources}
  COMMAND_EXPAND_LISTS)
Python_add_library(frames MODULE WITH_SOABI "${CMAKE_CURRENT_BINARY_DIR}/frames.cpp")
install_module(frames _frames)

# Not `-m pybind11 --cmakedir`, which puts quotes round a path with a space.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import pybind11; print(pybind11.get_cmake_dir())"
                OUTPUT_VARIABLE pybind11_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 3 CONFIG REQUIRED)
Python_add_library(replay MODULE WITH_SOABI replay.cpp)
target_link_libraries(replay PRIVATE pybind11::headers)
target_compile_options(replay PRIVATE ${warnings})
install_module(replay _replay)
