// One row by a weight of four bits in groups, as in decoding. A nibble in the upper half of a byte
// is 16 times its value, so the dot products need no sign extension:
//
//     sum (x - zero) * w  =  (sum x * 16w  -  zero * sum 16w) / 16
#pragma once

#include "runtime/quantized/neon/byte_arithmetic.h"

namespace lazuli::runtime {

class NibbleRow {
 public:
  static bool runsOn(const Machine& machine) { return machine.byteDots == ByteDots::Neon; }

  /// `centred` is the row less its zero point, which is `zero` in int8. `room` has a byte a term.
  NibbleRow(const int16_t* centred, int zero, const PackedWeights& weights, std::byte* room)
      : zero_(zero), terms_(room) {
    constexpr std::array<int, kTermsAtOnce> kInOrderOfNibbles{0, 4, 1, 5, 2, 6, 3, 7};
    for (int64_t first = 0; first < weights.depth; first += kTermsAtOnce)
      for (int term : kInOrderOfNibbles) *room++ = std::byte(centred[first + term] + zero);
  }

  void multiply(const PackedWeights& weights, int64_t panel, float* to) const {
    const float* scales = weights.entryOf(weights.scales, panel, 0);
    for (int column = 0; column < kPanelColumns; column += kLanes<Floats4>) {
      const uint32_t* words = weights.wordsOf(panel, 0) + column;
      const std::byte* left = terms_;
      Floats4 result{};
      for (int64_t group = 0; group < weights.groups; ++group) {
        int32x4_t sums{}, totals{};
        for (int64_t term = 0; term < weights.groupDepth;
             term += kTermsAtOnce, left += kTermsAtOnce, words += kPanelColumns) {
          const auto both = loadAs<Bytes16>(words);
          const auto low = int32x4_t(both << 4), high = int32x4_t(both & 0xf0);
          sums = withDots(sums, low, vdupq_n_s32(loadAs<int32_t>(left)));
          sums = withDots(sums, high, vdupq_n_s32(loadAs<int32_t>(left + 4)));
          totals = withDots(withDots(totals, low, kOnes), high, kOnes);
        }
        result += vcvtq_f32_s32((sums - zero_ * totals) >> 4) *
                  load<Floats4>(scales + group * kPanelColumns + column);
      }
      store(to + column, result);
    }
  }

 private:
  static constexpr int32x4_t kOnes = int32x4_t{} + 0x01010101;

  int32_t zero_;
  const std::byte* terms_;
};

}  // namespace lazuli::runtime
