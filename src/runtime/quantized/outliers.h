// AVX2 multiplies bytes fastest if it sums four products in an int16, which can overflow. It cannot
// where the four weights' positive ones add up to at most 128, and their negative ones too:
//
//     40  -25  12  70      is safe for any input
//     40  -25  30  70      is not, so 70 is an outlier
//
// A trained weight has about one outlier in 50 terms. Packing lists them. A product takes them out
// of the decoded panel, and adds theirs from a transposed copy of the input.
#pragma once

#include "runtime/quantized/packed_weights.h"

namespace lazuli::runtime {

/// The first `kDepthOfOutlierLists` terms of a column have one list, and so on.
inline constexpr int64_t kDepthOfOutlierLists = 1024;
inline constexpr int64_t kTransposedRows = 64;

inline int64_t outlierListsOf(int64_t depth) { return divideCeil(depth, kDepthOfOutlierLists); }

/// A list has each outlier's place among the decoded bytes of its slice.
inline uint16_t placeOfOutlier(int64_t column, int64_t term) {
  return uint16_t((term % kDepthOfOutlierLists / 4 * kPanelColumns + column) * 4 + term % 4);
}

/// Of eight terms in order, a bit for each outlier. Terms 0, 1, 4 and 5 are summed, and so are the
/// rest.
unsigned outliersAmong(const std::array<int8_t, kTermsAtOnce>& terms);

}  // namespace lazuli::runtime
