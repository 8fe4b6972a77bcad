# Gives these targets:
#
#   Lazuli::runtime, Lazuli::runtime_static   for a program that runs .lazuli files
#   Lazuli::backend                           for a library that `lazuli.load_backend` can load

if(NOT TARGET Lazuli::backend)
  get_filename_component(Lazuli_PREFIX ${CMAKE_CURRENT_LIST_DIR}/../../.. ABSOLUTE)
  set(Lazuli_INCLUDE_DIR ${Lazuli_PREFIX}/include)
  add_library(Lazuli::backend INTERFACE IMPORTED)
  target_compile_features(Lazuli::backend INTERFACE cxx_std_20)

  add_library(Lazuli::runtime SHARED IMPORTED)
  set_target_properties(Lazuli::runtime PROPERTIES IMPORTED_LOCATION ${Lazuli_PREFIX}/lib/liblazuli_runtime.so)
  add_library(Lazuli::runtime_static STATIC IMPORTED)
  set_target_properties(Lazuli::runtime_static PROPERTIES
    IMPORTED_LOCATION ${Lazuli_PREFIX}/lib/liblazuli_runtime.a INTERFACE_LINK_LIBRARIES "m;pthread")

  set_target_properties(Lazuli::backend Lazuli::runtime Lazuli::runtime_static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES ${Lazuli_INCLUDE_DIR})
endif()
