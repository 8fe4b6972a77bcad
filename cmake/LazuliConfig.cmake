# Gives the target Lazuli::backend, for a library that `lazuli.load_backend` can load.

if(NOT TARGET Lazuli::backend)
  get_filename_component(Lazuli_INCLUDE_DIR ${CMAKE_CURRENT_LIST_DIR}/../../../include ABSOLUTE)
  add_library(Lazuli::backend INTERFACE IMPORTED)
  target_include_directories(Lazuli::backend INTERFACE ${Lazuli_INCLUDE_DIR})
  target_compile_features(Lazuli::backend INTERFACE cxx_std_20)
endif()
