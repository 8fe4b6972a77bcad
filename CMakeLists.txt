cmake_minimum_required(VERSION 3.27)
project(lazuli LANGUAGES C CXX)

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Under another compiler the type IDs differ, and MLIR's hasTrait<>() silently answers false.
  message(FATAL_ERROR "Lazuli must be built with gcc, as the MLIR that it links is.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_LINKER_TYPE LLD)
# Most of a build, and of clang-tidy's time, would go into reading the same headers again.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)

find_package(MLIR REQUIRED CONFIG)
find_package(dnnl REQUIRED CONFIG)
find_package(OpenMP REQUIRED)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)

# Code that sees MLIR's or PyTorch's headers is mostly their templates. -O1 builds it much sooner.
add_library(lazuli_mlir INTERFACE)
target_include_directories(lazuli_mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
# The shared libraries would take far more memory, and could clash with another package's LLVM.
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
target_link_libraries(lazuli_mlir INTERFACE ${mlir_archives} z zstd)
target_link_options(lazuli_mlir INTERFACE LINKER:--gc-sections,--exclude-libs=ALL)
target_compile_options(lazuli_mlir INTERFACE -O1)

execute_process(
  COMMAND ${Python_EXECUTABLE} -c
          "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE TORCH_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_path(TORCH_INCLUDE_DIR torch/library.h HINTS ${TORCH_ROOT}/include REQUIRED)
add_library(lazuli_torch INTERFACE)
target_include_directories(lazuli_torch SYSTEM INTERFACE ${TORCH_INCLUDE_DIR})
foreach(name c10 torch_cpu)
  find_library(TORCH_LIBRARY_${name} ${name} HINTS ${TORCH_ROOT}/lib REQUIRED)
  target_link_libraries(lazuli_torch INTERFACE ${TORCH_LIBRARY_${name}})
endforeach()
target_compile_definitions(lazuli_torch INTERFACE AT_PER_OPERATOR_HEADERS)
target_compile_options(lazuli_torch INTERFACE -O1)

# One library for each folder of src/, from all the sources in it.
function(lazuli_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  add_library(lazuli_${name} STATIC ${sources})
  target_link_libraries(lazuli_${name} ${ARGN})
endfunction()

# Runs mlir-tblgen on src/ir/DIALECT.td for each PART=GENERATOR, into ir/DIALECT_PART.{h,cpp}.inc.
function(lazuli_tablegen dialect)
  foreach(pair ${ARGN})
    string(REPLACE "=" ";" pair ${pair})
    list(POP_FRONT pair part generator)
    set(stem ${PROJECT_BINARY_DIR}/generated/ir/${dialect}_${part})
    set(command mlir-tblgen -I${MLIR_INCLUDE_DIRS} ${PROJECT_SOURCE_DIR}/src/ir/${dialect}.td)
    add_custom_command(
      OUTPUT ${stem}.h.inc ${stem}.cpp.inc
      COMMAND ${command} --gen-${generator}-decls -o ${stem}.h.inc --write-if-changed
      COMMAND ${command} --gen-${generator}-defs -o ${stem}.cpp.inc --write-if-changed
      DEPENDS src/ir/${dialect}.td)
    target_sources(lazuli_ir PRIVATE ${stem}.h.inc)
  endforeach()
endfunction()

lazuli_library(support)
target_include_directories(lazuli_support PUBLIC src)

lazuli_library(ir PUBLIC lazuli_support lazuli_mlir)
target_include_directories(lazuli_ir SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
lazuli_tablegen(prim dialect=dialect attributes=attrdef ops=op)
lazuli_tablegen(torch dialect=dialect types=typedef)

lazuli_library(ops PUBLIC lazuli_support PRIVATE lazuli_ir)

lazuli_library(passes PUBLIC lazuli_ir lazuli_ops)
lazuli_library(backend PUBLIC lazuli_ops PRIVATE lazuli_ir)
lazuli_library(runtime PUBLIC lazuli_support PRIVATE DNNL::dnnl OpenMP::OpenMP_CXX)
target_compile_options(lazuli_runtime PRIVATE -ffp-contract=fast -Wno-psabi)
lazuli_library(cpu PUBLIC lazuli_backend PRIVATE lazuli_passes lazuli_runtime)

lazuli_library(targets PUBLIC lazuli_backend PRIVATE lazuli_passes)
lazuli_library(upstream PUBLIC lazuli_backend PRIVATE lazuli_ir lazuli_targets)

add_executable(lazuli-opt tools/lazuli-opt.cpp)
target_link_libraries(lazuli-opt PRIVATE lazuli_passes lazuli_targets)
install(TARGETS lazuli-opt DESTINATION ${SKBUILD_SCRIPTS_DIR})

lazuli_library(lazy PUBLIC lazuli_backend PRIVATE lazuli_torch)

file(GLOB binding_sources CONFIGURE_DEPENDS src/bindings/*.cpp)
add_library(lazuli_bindings OBJECT ${binding_sources})
target_link_libraries(lazuli_bindings PUBLIC lazuli_lazy lazuli_cpu lazuli_targets lazuli_upstream
                                             lazuli_ir lazuli_torch pybind11::module)
target_include_directories(lazuli_bindings SYSTEM PRIVATE ${TORCH_ROOT}/include)
set_target_properties(lazuli_bindings PROPERTIES CXX_VISIBILITY_PRESET hidden)
foreach(name shm torch_python)
  find_library(TORCH_LIBRARY_${name} ${name} HINTS ${TORCH_ROOT}/lib REQUIRED)
  target_link_libraries(lazuli_bindings PUBLIC ${TORCH_LIBRARY_${name}})
endforeach()

pybind11_add_module(_C NO_EXTRAS)
target_link_libraries(_C PRIVATE lazuli_bindings)
install(TARGETS _C DESTINATION lazuli)

# Ops register themselves, so nothing refers to their object files.
set_target_properties(lazuli-opt _C PROPERTIES LINK_LIBRARY_OVERRIDE_lazuli_ops WHOLE_ARCHIVE)

# The extension once more, for `make sanitize`. Its own objects take the place of the libraries'.
file(GLOB_RECURSE checked_sources CONFIGURE_DEPENDS src/runtime/*.cpp src/support/*.cpp)
file(GLOB_RECURSE op_sources CONFIGURE_DEPENDS src/ops/*.cpp)
add_library(sanitized_runtime OBJECT EXCLUDE_FROM_ALL ${checked_sources})
target_link_libraries(sanitized_runtime PRIVATE lazuli_support DNNL::dnnl OpenMP::OpenMP_CXX)
target_compile_options(sanitized_runtime PRIVATE -O1 -g1 -Wno-psabi -fsanitize=address,undefined
                                                 -fno-sanitize-recover=all)
add_library(sanitized_ops OBJECT EXCLUDE_FROM_ALL ${op_sources})
target_link_libraries(sanitized_ops PRIVATE lazuli_ir)
add_library(sanitized MODULE EXCLUDE_FROM_ALL)
target_link_libraries(sanitized PRIVATE sanitized_runtime sanitized_ops lazuli_bindings)
target_link_options(sanitized PRIVATE -fsanitize=address,undefined LINKER:-z,muldefs)
foreach(part sanitized_runtime sanitized_ops)
  target_compile_definitions(${part} PRIVATE _GLIBCXX_ASSERTIONS)
  set_target_properties(${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
