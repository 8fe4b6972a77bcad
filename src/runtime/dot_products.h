// A product whose right operand has contiguous columns, as the weight of a linear layer has, needs
// no packing: each element of the result is a dot product, whose lanes are added up at the end.

#pragma once

#include "runtime/panels.h"

namespace lazuli::runtime {

/// Whether adding up the lanes costs less than packing the right operand would.
bool suitsDotProducts(const Matrix& right, int64_t rows, int64_t depth);

/// Like `multiply`, for one segment with a step of 1. The panel is the first of its columns, which
/// are `stride` apart.
void multiplyByColumns(const PanelProduct& product, int64_t stride, const Upcoming& upcoming);

}  // namespace lazuli::runtime
