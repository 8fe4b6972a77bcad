// Contractions whose operands are both in bfloat16.
#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

Task bindBfloat16(const Matmul& matmul, const std::optional<Epilogue>& epilogue, Binder& binder);
Task bindBfloat16(const Convolution& conv, Binder& binder);

}  // namespace lazuli::runtime
