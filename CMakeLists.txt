cmake_minimum_required(VERSION 3.27)
project(lazuli LANGUAGES C CXX)
if(POLICY CMP0177)
  cmake_policy(SET CMP0177 NEW)
endif()

option(LAZULI_WITH_PYTORCH "Also build the core library and the Python extension" ON)
option(LAZULI_RUNTIME_ONLY "Build only what runs .lazuli files" OFF)
option(LAZULI_RUNTIME_WHEEL "Build only the library of the package lazuli_runtime" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
# Most of a build, and of clang-tidy's time, would go into reading the same headers again.
option(CMAKE_UNITY_BUILD "Compile several files at once" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
find_program(CMAKE_CXX_COMPILER_LAUNCHER ccache)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -fno-semantic-interposition)

if(SKBUILD)
  set(bin ${SKBUILD_SCRIPTS_DIR})
  set(prefix ${SKBUILD_DATA_DIR})
else()
  set(bin bin)
  set(prefix .)
endif()

# The library lazuli_NAME, from the sources in some folders of src/. `tests/test_dependencies.py` checks
# that each includes only what it links.
function(lazuli_library name)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "FOLDERS;LINKS")
  list(TRANSFORM given_FOLDERS REPLACE "(.+)" "src/\\1/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${given_FOLDERS})
  add_library(lazuli_${name} STATIC ${sources})
  target_link_libraries(lazuli_${name} ${given_LINKS})
endfunction()

lazuli_library(support FOLDERS support)
target_include_directories(lazuli_support PUBLIC src)
lazuli_library(observe FOLDERS observe LINKS PUBLIC lazuli_support)
target_compile_options(lazuli_support PRIVATE -ffunction-sections -fdata-sections)

# Then the runtime, which never forks, does not link it.
set_source_files_properties(src/support/isolated.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

include(cmake/runtime.cmake)
if(LAZULI_RUNTIME_ONLY OR LAZULI_RUNTIME_WHEEL)
  return()
endif()

if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Under another compiler the type IDs differ, and MLIR's hasTrait<>() silently answers false.
  message(FATAL_ERROR "Lazuli must be built with gcc, as the MLIR that it links is.")
endif()

set(CMAKE_LINKER_TYPE LLD)
find_package(MLIR CONFIG)
if(NOT MLIR_FOUND)
  message(FATAL_ERROR "Lazuli is built in the environment of environment.yml; see docs/installing.md.")
endif()
find_package(dnnl REQUIRED CONFIG)
find_package(OpenMP REQUIRED)

# Code that sees MLIR's or PyTorch's headers is mostly their templates. -O1 builds it much sooner.
add_library(lazuli_mlir INTERFACE)
target_include_directories(lazuli_mlir SYSTEM INTERFACE ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
# The shared libraries would take far more memory, and could clash with another package's LLVM.
file(GLOB mlir_archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
target_link_libraries(lazuli_mlir INTERFACE ${mlir_archives} z zstd)
target_link_options(lazuli_mlir INTERFACE LINKER:--gc-sections,--as-needed,--icf=all)
target_compile_options(lazuli_mlir INTERFACE -O1)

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

lazuli_library(runtime FOLDERS runtime/onednn runtime/openmp
               LINKS PUBLIC lazuli_observe OpenMP::OpenMP_CXX PRIVATE DNNL::dnnl)
target_sources(lazuli_runtime PRIVATE $<TARGET_OBJECTS:lazuli_runtime_objects> $<TARGET_OBJECTS:lazuli_avx2_objects>)

lazuli_library(ir FOLDERS ir LINKS PUBLIC lazuli_support lazuli_mlir)
target_include_directories(lazuli_ir SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/generated)
lazuli_tablegen(prim dialect=dialect attributes=attrdef ops=op)
lazuli_tablegen(torch dialect=dialect types=typedef)

lazuli_library(ops FOLDERS ops ops/* LINKS PUBLIC lazuli_support PRIVATE lazuli_ir)
lazuli_library(passes FOLDERS passes LINKS PUBLIC lazuli_ir lazuli_ops)
lazuli_library(targets FOLDERS targets targets/linalg targets/tosa targets/stablehlo
               LINKS PUBLIC lazuli_passes)
lazuli_library(check FOLDERS targets/check LINKS PUBLIC lazuli_targets)

lazuli_library(backends FOLDERS backends LINKS PUBLIC lazuli_support PRIVATE lazuli_targets)
lazuli_library(plan FOLDERS backends/cpu/plan LINKS PUBLIC lazuli_passes lazuli_runtime)
lazuli_library(codegen FOLDERS backends/cpu/codegen LINKS PUBLIC lazuli_plan lazuli_backends)
lazuli_library(jit FOLDERS backends/cpu/jit LINKS PUBLIC lazuli_codegen)
lazuli_library(cpu FOLDERS backends/cpu LINKS PUBLIC lazuli_backends lazuli_jit)
lazuli_library(build FOLDERS backends/cpu/build LINKS PUBLIC lazuli_jit lazuli_targets)
lazuli_library(engine FOLDERS engine LINKS PUBLIC lazuli_backends lazuli_observe lazuli_ops PRIVATE lazuli_ir)

add_library(lazuli_plan_export STATIC tools/plan_export.cpp)
target_link_libraries(lazuli_plan_export PUBLIC lazuli_plan lazuli_targets)
target_include_directories(lazuli_plan_export PUBLIC tools)

add_executable(lazuli-opt tools/lazuli-opt.cpp)
target_link_libraries(lazuli-opt PRIVATE lazuli_plan_export)
# It plans but never runs, and so needs no library beside it.
target_link_options(lazuli-opt PRIVATE -static-libstdc++ -static-libgcc)
# Ops register themselves, so nothing refers to their object files.
set_target_properties(lazuli-opt PROPERTIES LINK_LIBRARY_OVERRIDE_lazuli_ops WHOLE_ARCHIVE)

include(cmake/native_tests.cmake)

install(TARGETS lazuli-opt DESTINATION ${bin})
install(FILES src/backends/backend.h DESTINATION ${prefix}/include/lazuli)

if(LAZULI_WITH_PYTORCH)
  include(cmake/pjrt.cmake)
  include(cmake/core.cmake)
  include(cmake/extension.cmake)
  include(cmake/sanitized.cmake)
endif()
