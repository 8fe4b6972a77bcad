// How a quantized weight lies in memory. Its outputs go in panels of 16 columns. A panel is a list
// of rows, and each row has a word of 32 bits for each column, with that column's next terms:
//
//                      low half      high half
//     8 bits a term    0 2           1 3
//     4 bits a term    0 2 4 6       1 3 5 7
//
// So two shifts turn a row into terms 0 and 1 as int16, which is what AVX2 multiplies exactly. A
// weight takes four bits if all its values fit them. A filter's terms go by taps, then channels.
#pragma once

#include <utility>

#include "runtime/core/binder.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime {

inline constexpr int64_t kPanelColumns = 16;
/// A depth is padded to a multiple of this, and a group has one.
inline constexpr int64_t kTermsAtOnce = 8;

inline int64_t paddedDepth(int64_t depth) { return divideCeil(depth, kTermsAtOnce) * kTermsAtOnce; }

/// Where a term's bits begin in its word.
constexpr int bitOffsetOf(int term, int bits) { return term % 2 * 16 + term / 2 * bits; }

/// What comes before a packed weight or table.
struct alignas(kAlignment) PackedHeader {
  int bits;       ///< Of each element. 0 for a table of zeros, which stores none.
  bool areSmall;  ///< A table's numbers are all `isSmallInteger`.
  bool
      listsOutliers;  ///< A weight is followed by where each list of them starts, and by the lists.
};

/// Such a zero point can be subtracted in 16 bits, and the products summed in 32.
inline bool isSmallInteger(float number) {
  return number >= -128 && number <= 255 && number == float(int(number));
}

/// The operands of one run. A table has 16 floats for each group of each panel, and is null if it
/// would change nothing.
struct PackedWeights {
  const uint32_t* wordsOf(int64_t panel, int64_t term) const {
    return words + (panel * depth + term) * bits / 32 * kPanelColumns;
  }
  const float* entryOf(const float* table, int64_t panel, int64_t term) const {
    return table ? table + (panel * groups + term / groupDepth) * kPanelColumns : nullptr;
  }

  const uint32_t* words;
  int bits;
  const float *zeros, *scales;
  bool areZerosSmall;
  int64_t depth, groups, groupDepth;  ///< With the padding.
  const uint32_t* outlierStarts;      ///< Null if they are not listed. See `outliers.h`.
  const uint16_t* outlierPlaces;
};

Packing quantizedPacking(const PackedLayout& layout, const Machine& machine);

/// A step's weight and its tables. What is no stable weight is packed anew in each run.
class BoundWeights {
 public:
  BoundWeights(const QuantizedContraction& step, Binder& binder);

  /// From the start of the scratch memory.
  size_t scratchBytes() const { return scratchBytes_; }
  PackedWeights in(const Frame& frame) const;

  int64_t columns, depth, groups = 1;

 private:
  struct Operand {
    const PackedHeader* in(const Frame& frame) const;

    Address address;
    std::function<void(std::byte*, std::byte*)> pack;  ///< Null if a preparation does that.
    size_t scratchOffset;
  };

  /// It adds the view's own numbers to `layout`.
  Operand bind(const View& view, PackedLayout layout, Binder& binder);

  size_t scratchBytes_ = 0;
  Operand weight_;
  std::optional<Operand> zeros_, scales_;
};

}  // namespace lazuli::runtime
