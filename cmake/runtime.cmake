# The runtime that stands alone: its two libraries and lazuli-run. It needs no MLIR and no oneDNN.

foreach(header xxhash.h flatbuffers/flexbuffers.h nlohmann/json.hpp)
  find_path(folder ${header} REQUIRED NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
  list(APPEND header_only_folders ${folder})
  unset(folder)
endforeach()
find_path(eigen unsupported/Eigen/FFT PATH_SUFFIXES eigen3 REQUIRED NO_CACHE NO_CMAKE_FIND_ROOT_PATH)
list(APPEND header_only_folders ${eigen})
add_library(lazuli_header_only INTERFACE)
target_include_directories(lazuli_header_only SYSTEM INTERFACE ${header_only_folders})

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(quantized_folders src/runtime/quantized/*.cpp)
else()
  set(quantized_folders src/runtime/quantized/*.cpp src/runtime/quantized/x86/*.cpp)
  set(quantized_options -mavx2 -mfma)
  # Names a vector operation that gcc would do lane by lane.
  set(vector_warning -Wvector-operation-performance)
endif()
file(GLOB avx2_sources CONFIGURE_DEPENDS ${quantized_folders} src/runtime/platform/fingerprint.cpp)
set_source_files_properties(${avx2_sources} PROPERTIES COMPILE_OPTIONS "${quantized_options}")
set(portable_sources attention conv core file gemm platform run steps)
list(TRANSFORM portable_sources REPLACE "(.+)" "src/runtime/\\1/*.cpp")
file(GLOB portable_sources CONFIGURE_DEPENDS ${portable_sources})
list(REMOVE_ITEM portable_sources ${avx2_sources})

# As in eager's transforms, complex products need not recover infinities from NaN.
set_source_files_properties(src/runtime/steps/fourier_step.cpp PROPERTIES COMPILE_OPTIONS -fcx-limited-range)
# A fused multiply-add would round an overlap otherwise than eager, and so keep other boxes.
set_source_files_properties(src/runtime/steps/nms_step.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)

# What it shares with the compiler's process.
add_library(lazuli_runtime_objects OBJECT ${portable_sources})
add_library(lazuli_avx2_objects OBJECT ${avx2_sources})
file(GLOB standalone_sources CONFIGURE_DEPENDS src/runtime/standalone/*.cpp)
add_library(lazuli_standalone_objects OBJECT ${standalone_sources})
foreach(objects lazuli_runtime_objects lazuli_avx2_objects lazuli_standalone_objects)
  target_link_libraries(${objects} PRIVATE lazuli_support lazuli_header_only)
  target_include_directories(${objects} PRIVATE include)
  target_compile_options(${objects} PRIVATE -ffp-contract=fast -fopenmp-simd -Wno-psabi ${vector_warning}
                                            -ffunction-sections -fdata-sections)
endforeach()
# The linker keeps the first copy of an inline function, and an old processor must be able to refuse
# a file. So all that is compiled for AVX2 comes last.
set(standalone_objects $<TARGET_OBJECTS:lazuli_standalone_objects> $<TARGET_OBJECTS:lazuli_runtime_objects>
                       $<TARGET_OBJECTS:lazuli_avx2_objects>)

# One object that holds the C++ library too and shows only the C interface, so that any compiler can
# link it.
set(whole_object ${PROJECT_BINARY_DIR}/runtime/lazuli_runtime.o)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/runtime)
file(STRINGS include/lazuli/runtime.h roots REGEX "^[a-z].* lazuli_[a-z_]+\\(")
list(TRANSFORM roots REPLACE ".* (lazuli_[a-z_]+)\\(.*" "-Wl,-u,\\1")
add_custom_command(
  OUTPUT ${whole_object}
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -Wl,--force-group-allocation,--gc-sections ${roots}
          ${standalone_objects} $<TARGET_FILE:lazuli_observe> $<TARGET_FILE:lazuli_support>
          -l:libstdc++.a -lgcc -o ${whole_object}
  # Only after this can objcopy hide the symbols that gcc calls unique.
  COMMAND ${CMAKE_OBJCOPY} --strip-debug --wildcard --weaken-symbol=_Z* ${whole_object}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=lazuli_* ${whole_object}
  DEPENDS ${standalone_objects} lazuli_observe lazuli_support
  COMMAND_EXPAND_LISTS VERBATIM)

add_library(lazuli_runtime_static STATIC ${whole_object})
add_library(lazuli_runtime_shared SHARED ${whole_object})
foreach(library lazuli_runtime_static lazuli_runtime_shared)
  target_include_directories(${library} INTERFACE include)
  target_link_libraries(${library} PRIVATE m pthread)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME lazuli_runtime LINKER_LANGUAGE C ARCHIVE_OUTPUT_DIRECTORY runtime
    LIBRARY_OUTPUT_DIRECTORY runtime)
endforeach()
add_dependencies(lazuli_runtime_shared lazuli_runtime_static)
target_link_options(lazuli_runtime_shared PRIVATE -static-libgcc -s LINKER:--no-undefined,--as-needed)

file(GLOB command_sources CONFIGURE_DEPENDS tools/lazuli-run/*.cpp)
add_executable(lazuli-run ${command_sources})
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9][^\"]*" version "${version}")
target_compile_definitions(lazuli-run PRIVATE LAZULI_VERSION="${version}")
configure_file(cmake/lazuli-runtime.pc.in runtime/lazuli-runtime.pc @ONLY)
target_link_libraries(lazuli-run PRIVATE lazuli_runtime_static lazuli_header_only)
target_link_options(lazuli-run PRIVATE -static-libstdc++ -static-libgcc -s LINKER:--gc-sections,--as-needed)

# Tests link the objects themselves, which a sanitizer can see into.
add_custom_target(native_tests)
foreach(name fuzz_loader threaded_sessions)
  add_executable(${name} EXCLUDE_FROM_ALL tests/native/${name}.cpp ${standalone_objects})
  target_include_directories(${name} PRIVATE include)
  target_link_libraries(${name} PRIVATE lazuli_observe pthread)
  add_dependencies(native_tests ${name})
endforeach()

if(LAZULI_RUNTIME_WHEEL OR SKBUILD_STATE STREQUAL "editable")
  install(TARGETS lazuli_runtime_shared DESTINATION lazuli_runtime)
endif()
if(NOT LAZULI_RUNTIME_WHEEL)
  install(TARGETS lazuli-run DESTINATION ${bin})
  install(TARGETS lazuli_runtime_static lazuli_runtime_shared DESTINATION ${prefix}/lib)
  install(FILES include/lazuli/runtime.h DESTINATION ${prefix}/include/lazuli)
  install(FILES cmake/LazuliConfig.cmake DESTINATION ${prefix}/share/cmake/Lazuli)
  install(FILES ${PROJECT_BINARY_DIR}/runtime/lazuli-runtime.pc DESTINATION ${prefix}/lib/pkgconfig)
endif()
