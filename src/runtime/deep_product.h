#pragma once

#include "runtime/steps.h"

namespace lazuli::runtime {

/// For a product with a small result and a transposed left operand, as in the gradient of a narrow
/// layer's weight. Threads share out the depth, so each operand is read once and in order. Gives
/// nothing for any other product.
Task bindDeepProduct(const Matmul& matmul, const std::optional<Epilogue>& epilogue,
                     Binding& binding);

}  // namespace lazuli::runtime
