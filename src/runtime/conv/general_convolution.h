#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

/// Any convolution of float32, in any direction, on the micro-kernel. It has no epilogue.
Task bindGeneralConvolution(const Convolution& conv, Binder& binder);

}  // namespace lazuli::runtime
