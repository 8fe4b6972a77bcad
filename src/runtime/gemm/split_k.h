#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

/// For a product with a small result and a transposed left operand, as in the gradient of a narrow
/// layer's weight. Threads share out the depth, so each operand is read once and in order. Gives
/// nothing for any other product.
Task bindSplitK(const Matmul& matmul, const std::optional<Epilogue>& epilogue, Binder& binder);

}  // namespace lazuli::runtime
