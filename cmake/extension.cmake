# The lazy device and the Python extension: all that sees PyTorch. Each release gets its own.

set(LAZULI_PYTORCH_FOLDERS "" CACHE STRING
    "Folders of the package `torch`, with colons between them. The default is this Python's.")

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)
file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)

function(lazuli_extension torch)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -I ${PROJECT_SOURCE_DIR}/python/lazuli/_compat/releases.py ${torch}
    OUTPUT_VARIABLE release OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

  # conda keeps the headers outside the package.
  find_path(headers torch/library.h PATHS ${torch}/include ${torch}/../../../../include
            NO_DEFAULT_PATH NO_CACHE REQUIRED)
  add_library(lazuli_torch_${release} INTERFACE)
  target_include_directories(lazuli_torch_${release} SYSTEM INTERFACE ${headers})
  target_link_libraries(lazuli_torch_${release} INTERFACE ${torch}/lib/libc10.so ${torch}/lib/libtorch_cpu.so)
  target_compile_definitions(lazuli_torch_${release} INTERFACE AT_PER_OPERATOR_HEADERS)
  target_compile_options(lazuli_torch_${release} INTERFACE -O1)

  lazuli_library(lazy_${release} FOLDERS lazy LINKS PUBLIC lazuli_core lazuli_torch_${release})

  set(extension lazuli_bindings_${release})
  Python_add_library(${extension} MODULE WITH_SOABI ${binding_sources})
  target_link_libraries(${extension} PRIVATE lazuli_lazy_${release} ${torch}/lib/libtorch_python.so
                                             pybind11::headers gcc)
  target_link_options(${extension} PRIVATE LINKER:--exclude-libs=ALL,--gc-sections)
  set_target_properties(${extension} PROPERTIES
    OUTPUT_NAME _C LIBRARY_OUTPUT_DIRECTORY torch-${release} INSTALL_RPATH $ORIGIN/..
    CXX_VISIBILITY_PRESET hidden)
  install(TARGETS ${extension} DESTINATION lazuli/torch-${release})
endfunction()

string(REPLACE ":" ";" folders "${LAZULI_PYTORCH_FOLDERS}")
if(NOT folders)
  # With -E it sees past pip's build isolation.
  execute_process(
    COMMAND ${Python_EXECUTABLE} -E -c
            "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE is_missing ERROR_QUIET)
  if(is_missing)
    message(FATAL_ERROR "Lazuli needs PyTorch to be installed first; see docs/installing.md.")
  endif()
endif()
foreach(folder ${folders})
  lazuli_extension(${folder})
endforeach()
