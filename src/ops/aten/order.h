#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// For each of `values`, how many of its row of `sorted` are less, or with `right` not greater.
/// `sorted` is one row for all, or has the leading dimensions of `values`.
Tensor searchSorted(const Tensor& sorted, const Tensor& values, bool right);

}  // namespace lazuli::ops
