# The PJRT backend. Its one header comes with XLA's plug-in for the CPU, and it links no plug-in.

file(GLOB pjrt_folders ${LLVM_LIBRARY_DIR}/python3*/site-packages/xla_plugins/xla_cpu_pjrt/include)
find_path(PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${pjrt_folders} REQUIRED)
lazuli_library(pjrt FOLDERS backends/pjrt LINKS PUBLIC lazuli_backends PRIVATE lazuli_targets lazuli_observe)
target_include_directories(lazuli_pjrt SYSTEM PRIVATE ${PJRT_INCLUDE_DIR})
