// One row by a weight of four bits in groups, as in decoding, where widening the weight to int16
// would take longer than reading it. The nibbles stay bytes, plus 8 so that they are unsigned:
//
//     sum (x - zero) * w  =  sum x * (w + 8)  -  zero * sum (w + 8)  -  8 * sum (x - zero)
#pragma once

#include "runtime/quantized/x86/byte_arithmetic.h"

namespace lazuli::runtime {

class NibbleRow {
 public:
  static bool runsOn(const Machine&) { return true; }

  /// `centred` is the row less its zero point, which is `zero` in int8. `room` has two bytes a
  /// term.
  NibbleRow(const int16_t* centred, int zero, const PackedWeights& weights, std::byte* room)
      : runDepth_(runDepthFor<InNibbles>(weights.groupDepth)), zero_(int8_t(zero)), runs_(room) {
    using Shorts8 [[gnu::vector_size(16)]] = int16_t;
    const __m128i inOrderOfNibbles =
        _mm_setr_epi8(0, 8, 2, 10, 4, 12, 6, 14, 0, 0, 0, 0, 0, 0, 0, 0);
    for (int64_t first = 0; first < weights.depth; first += runDepth_, room += sizeof(int32_t)) {
      Shorts8 sums{};
      for (int64_t term = first; term < first + runDepth_;
           term += kTermsAtOnce, room += kTermsAtOnce) {
        const auto terms = loadAs<Shorts8>(centred + term);
        sums += terms;
        _mm_storeu_si64(room, _mm_shuffle_epi8(__m128i(terms + int16_t(zero)), inOrderOfNibbles));
      }
      // A lane's first int16 sums the even terms, and its second the odd ones.
      sums += __builtin_shufflevector(sums, sums, 4, 5, 6, 7, 0, 1, 2, 3);
      sums += __builtin_shufflevector(sums, sums, 2, 3, 0, 1, 0, 1, 2, 3);
      _mm_storeu_si32(room, __m128i(sums * 8));
    }
  }

  void multiply(const PackedWeights& weights, int64_t panel, float* to) const {
    using Bytes32 [[gnu::vector_size(32)]] = uint8_t;
    constexpr int kWordsAhead = 512;
    const uint32_t* words = weights.wordsOf(panel, 0);
    const float* scales = weights.entryOf(weights.scales, panel, 0);
    const std::byte* left = runs_;
    const int64_t runDepth = runDepth_, runsInGroup = weights.groupDepth / runDepth;
    const auto zeros = Ints8(_mm256_set1_epi8(zero_));
    Floats8 results[2] = {};
    for (const float* end = scales + weights.groups * kPanelColumns; scales != end;
         scales += kPanelColumns)
      for (int64_t run = 0; run < runsInGroup; ++run, left += sizeof(int32_t)) {
        Shorts16 sums[2] = {};
        Bytes32 totals[2] = {};
        __builtin_prefetch(scales + kWordsAhead / 4);
#pragma GCC unroll 4
        for (int64_t term = 0; term < runDepth;
             term += kTermsAtOnce, left += kTermsAtOnce, words += kPanelColumns) {
          __builtin_prefetch(words + kWordsAhead);
#pragma GCC unroll 2
          for (int half = 0; half < 2; ++half) {
            const Words8 both = loadAs<Words8>(words + half * 8) ^ 0x88888888;
            const auto low = Bytes32(both & 0x0f0f0f0f), high = Bytes32(both >> 4 & 0x0f0f0f0f);
            sums[half] +=
                pairsOf(Ints8(low), repeated(left)) + pairsOf(Ints8(high), repeated(left + 4));
            totals[half] += low + high;
          }
        }
#pragma GCC unroll 2
        for (int half = 0; half < 2; ++half) {
          const Shorts16 centred =
              sums[half] - pairsOf(Ints8(totals[half]), zeros) - Shorts16(repeated(left));
          results[half] +=
              toFloats(InNibbles::total(Ints8(centred))) * load<Floats8>(scales + half * 8);
        }
      }
    store(to, results[0]);
    store(to + 8, results[1]);
  }

 private:
  int64_t runDepth_;
  int8_t zero_;
  /// For each run, its terms as int8, and then 8 times the sums of the even and the odd ones.
  const std::byte* runs_;
};

}  // namespace lazuli::runtime
