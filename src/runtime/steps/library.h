// What a process with the compiler leaves to oneDNN (`runtime/onednn/`), which generates code for
// the host, whatever the machine says. The standalone runtime has no such library.
#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

/// For two operands in bfloat16, which no plan in a file has.
Task bindLibraryMatmul(const Matmul& matmul, Binder& binder);
/// Any convolution, with no epilogue.
Task bindLibraryConvolution(const Convolution& conv, Binder& binder);

}  // namespace lazuli::runtime
