#pragma once

#include "targets/target.h"

namespace lazuli::targets {

/// Does each matmul and convolution of dequantized operands on their integers, with the scales
/// after it. Where the target rescales, the way from there to the next integers needs no floats
/// either. Gives whether anything has changed.
bool keepIntegers(mlir::func::FuncOp function, const Target& target);

}  // namespace lazuli::targets
