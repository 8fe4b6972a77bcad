# liblazuli.so: the compiler and the runtime, which know neither PyTorch nor Python.

function(lazuli_core target)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" WITHOUT)
  set(parts support observe runtime ir ops passes targets check backends plan codegen jit cpu build pjrt engine)
  list(REMOVE_ITEM parts ${given_WITHOUT})
  list(TRANSFORM parts PREPEND lazuli_)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/core.exports)
  target_link_libraries(${target} PRIVATE "$<LINK_LIBRARY:WHOLE_ARCHIVE,${parts}>")
  list(JOIN parts "," whole)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME lazuli LINK_DEPENDS ${exports}
                                             LINK_LIBRARY_OVERRIDE WHOLE_ARCHIVE,${whole})
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports},-Bsymbolic)
endfunction()

# All its code is in the archives, but CMake wants a source.
file(CONFIGURE OUTPUT core.cpp CONTENT "")
add_library(lazuli_core SHARED ${PROJECT_BINARY_DIR}/core.cpp)
lazuli_core(lazuli_core)
# An older system's libgcc_s lacks the conversions to bfloat16.
target_link_libraries(lazuli_core PRIVATE gcc)
target_include_directories(lazuli_core INTERFACE src)
install(TARGETS lazuli_core DESTINATION lazuli)

# For `lazuli --version`.
execute_process(COMMAND git describe --always --dirty WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
file(WRITE ${PROJECT_BINARY_DIR}/built_from.txt
     "commit ${commit}, MLIR ${LLVM_PACKAGE_VERSION}, oneDNN ${dnnl_VERSION}, gcc ${CMAKE_CXX_COMPILER_VERSION}")
install(FILES ${PROJECT_BINARY_DIR}/built_from.txt DESTINATION lazuli)
