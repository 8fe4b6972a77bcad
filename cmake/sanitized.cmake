# The core library once more, for `make sanitize`. Its own objects take the place of the archives'.

file(GLOB_RECURSE checked_sources CONFIGURE_DEPENDS src/runtime/*.cpp src/support/*.cpp)
file(GLOB_RECURSE op_sources CONFIGURE_DEPENDS src/ops/*.cpp)
add_library(sanitized_runtime OBJECT EXCLUDE_FROM_ALL ${checked_sources})
target_link_libraries(sanitized_runtime PRIVATE lazuli_observe DNNL::dnnl OpenMP::OpenMP_CXX)
target_compile_options(sanitized_runtime PRIVATE -O1 -g1 -Wno-psabi -fsanitize=address,undefined
                                                 -fno-sanitize-recover=all)
add_library(sanitized_ops OBJECT EXCLUDE_FROM_ALL ${op_sources})
target_link_libraries(sanitized_ops PRIVATE lazuli_ir)
add_library(sanitized SHARED EXCLUDE_FROM_ALL)
target_link_libraries(sanitized PRIVATE sanitized_runtime sanitized_ops)
lazuli_core(sanitized WITHOUT support runtime ops)
set_target_properties(sanitized PROPERTIES LIBRARY_OUTPUT_DIRECTORY with-sanitizers)
target_link_options(sanitized PRIVATE -fsanitize=address,undefined LINKER:-z,muldefs)
foreach(part sanitized_runtime sanitized_ops)
  target_compile_definitions(${part} PRIVATE _GLIBCXX_ASSERTIONS)
  set_target_properties(${part} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endforeach()
