// A product of very few rows by a plain matrix with contiguous rows, such as a weight of GPT-2.
// Each row of the result is a weighted sum of that matrix's rows, which are read once and in order.

#pragma once

#include "runtime/core/binder.h"
#include "runtime/gemm/matrix.h"

namespace lazuli::runtime {

/// Adds `left · right` to `sums`. The rows of all three are contiguous.
void addProduct(InstructionSet isa, const Matrix& left, const SourceMatrix& right,
                const Matrix& sums, int64_t rows, int64_t depth, int64_t columns);

/// Gives nothing for any other product.
Task bindRowSums(const Matmul& matmul, const std::optional<Epilogue>& epilogue, Binder& binder);

}  // namespace lazuli::runtime
