# The lazy device and the Python extension: all that sees PyTorch.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)

# With -E it sees past pip's build isolation.
execute_process(
  COMMAND ${Python_EXECUTABLE} -E -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE torch_is_missing)
if(torch_is_missing)
  message(FATAL_ERROR "Lazuli needs PyTorch to be installed first; see docs/installing.md.")
endif()
find_path(TORCH_INCLUDE_DIR torch/library.h HINTS ${TORCH_ROOT}/include REQUIRED)
add_library(lazuli_torch INTERFACE)
target_include_directories(lazuli_torch SYSTEM INTERFACE ${TORCH_INCLUDE_DIR})
foreach(name c10 torch_cpu)
  find_library(TORCH_LIBRARY_${name} ${name} HINTS ${TORCH_ROOT}/lib REQUIRED)
  target_link_libraries(lazuli_torch INTERFACE ${TORCH_LIBRARY_${name}})
endforeach()
target_compile_definitions(lazuli_torch INTERFACE AT_PER_OPERATOR_HEADERS)
target_compile_options(lazuli_torch INTERFACE -O1)

lazuli_library(lazy FOLDERS lazy LINKS PUBLIC lazuli_engine PRIVATE lazuli_torch)

file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
add_library(lazuli_bindings OBJECT ${binding_sources})
target_link_libraries(lazuli_bindings PUBLIC lazuli_lazy lazuli_cpu lazuli_check lazuli_torch
                                             pybind11::module)
target_include_directories(lazuli_bindings SYSTEM PRIVATE ${TORCH_ROOT}/include)
set_target_properties(lazuli_bindings PROPERTIES CXX_VISIBILITY_PRESET hidden)
find_library(TORCH_LIBRARY_torch_python torch_python HINTS ${TORCH_ROOT}/lib REQUIRED)
target_link_libraries(lazuli_bindings PUBLIC ${TORCH_LIBRARY_torch_python})

pybind11_add_module(_C NO_EXTRAS)
# An older system's libgcc_s lacks the conversions to bfloat16.
target_link_libraries(_C PRIVATE lazuli_bindings gcc)
install(TARGETS _C DESTINATION lazuli)
set_target_properties(_C PROPERTIES LINK_LIBRARY_OVERRIDE_lazuli_ops WHOLE_ARCHIVE)
