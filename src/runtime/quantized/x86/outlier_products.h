#pragma once

#include "runtime/quantized/outliers.h"
#include "runtime/quantized/tile.h"
#include "runtime/quantized/x86/byte_arithmetic.h"

namespace lazuli::runtime {

/// Copies rows of bytes so that each term has those of `kTransposedRows` rows together. It reads up
/// to 15 more rows, and terms up to a multiple of 32.
void transposeInput(const uint8_t* rows, int64_t count, int64_t stride, int64_t depth,
                    uint8_t* transposed);

/// Zeroes the outliers of a slice of a panel, and writes their products to `sums`, or adds them.
void takeOutliers(const PackedWeights& weights, int64_t panel, Span terms,
                  const DecodedTerms<WithoutOutliers>& decoded, const uint8_t* transposed,
                  int64_t rows, const Matrix& sums);

}  // namespace lazuli::runtime
