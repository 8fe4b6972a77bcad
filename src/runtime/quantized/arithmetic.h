// The ways to multiply by a quantized weight, all of them exact for integers. In each, a lane of 32
// bits takes `kTerms` terms of one column at a time, and the left operand is converted to `Element`
// beforehand.
#pragma once

#include <numeric>

#ifdef __aarch64__
#include "runtime/quantized/neon/instructions.h"
#else
#include "runtime/quantized/x86/instructions.h"
#endif
#include "runtime/quantized/packed_weights.h"

namespace lazuli::runtime {

/// For an input of floats, or zero points that are no small integers.
struct InFloats {
  using Element = float;
  using Vector = Floats8;
  static constexpr int kTerms = 1;

  /// The zero points of eight columns, in the form of `decode`.
  static Vector zeros(const float* table) { return loadAs<Floats8>(table); }
  template <int Bits>
  static Vector decode(Ints8 words, int part) {
    return toFloats(Ints8(Words8(words) << (32 - Bits - bitOffsetOf(part, Bits))) >> (32 - Bits));
  }
  static Vector subtract(Vector terms, Vector zeros) { return terms - zeros; }
  static void add(Vector& sums, Ints8 left, Vector right) { sums += Floats8(left) * right; }
};

/// A product of int16 never saturates, and has room to take the zero points off first.
struct InShorts {
  using Element = int16_t;
  using Vector = Ints8;
  static constexpr int kTerms = 2;

  static Vector zeros(const float* table) {
    auto whole = Words8(__builtin_convertvector(loadAs<Floats8>(table), Ints8));
    return Ints8(whole << 16 | (whole & 0xffff));
  }
  template <int Bits>
  static Vector decode(Ints8 words, int part) {
    int above = 16 - Bits - part * Bits;
    return Ints8(Shorts16(UnsignedShorts16(words) << above) >> (16 - Bits));
  }
  static Vector subtract(Vector terms, Vector zeros) {
    return Ints8(Shorts16(terms) - Shorts16(zeros));
  }
  static void add(Vector& sums, Ints8 left, Vector right) { addPairs(sums, left, right); }
};

/// The base of each processor's `byte_arithmetic.h`. The input stays in bytes, and its zero point
/// comes off the sums. The weight has none.
struct InBytes {
  using Element = uint8_t;
  using Vector = Ints8;
  static constexpr int kTerms = 4;

  template <int Bits>
  static Vector decode(Ints8 words, int part) {
    if (Bits == 8) return withMiddleBytesSwapped(words);
    return narrowedPairs(InShorts::decode<Bits>(words, 2 * part),
                         InShorts::decode<Bits>(words, 2 * part + 1));
  }
  /// What the sums start from, for a row's zero point and the sums of the columns' weights.
  static Vector offset(int32_t zero, Vector columnSums) { return -zero * columnSums; }
};

/// As many as the registers hold.
template <typename Arithmetic>
constexpr int rowsOfTile() {
  if constexpr (requires { Arithmetic::kRowsOfTile; }) return Arithmetic::kRowsOfTile;
  return 6;
}

/// Whether it sums in int16, for which it has a `kLongestRun` and a `total`.
template <typename Arithmetic>
concept SumsInShorts = requires { Arithmetic::kLongestRun; };

/// Whether it takes eight terms at once, once the outliers are gone (`outliers.h`).
template <typename Arithmetic>
concept TakesOutliers = requires { &Arithmetic::addBoth; };

/// The terms after which the sums leave the registers, for groups of this depth.
template <typename Arithmetic>
int64_t runDepthFor(int64_t groupDepth) {
  if constexpr (SumsInShorts<Arithmetic>) return std::gcd(groupDepth, Arithmetic::kLongestRun);
  return groupDepth;
}

template <typename Arithmetic>
inline constexpr bool kIsInBytes = Arithmetic::kTerms == 4;

/// Eight terms of 16 columns, straight from a packed panel.
template <typename Arithmetic, int Bits, bool HasZeros>
class PackedTerms {
 public:
  using Vector = Arithmetic::Vector;

  PackedTerms(const PackedWeights& weights, int64_t panel, int64_t term)
      : words_(weights.wordsOf(panel, term)), table_(weights.entryOf(weights.zeros, panel, term)) {}

  void rewind(const PackedTerms& start) { *this = start; }
  void beginGroup() {
    if constexpr (HasZeros) {
      zeros_[0] = Arithmetic::zeros(table_), zeros_[1] = Arithmetic::zeros(table_ + 8);
      table_ += kPanelColumns;
    }
  }
  /// Step `i` of `8 / kTerms`, for the first or the second eight columns.
  Vector at(int i, int half) const {
    constexpr int kParts = 32 / Bits / Arithmetic::kTerms;
    Vector terms = Arithmetic::template decode<Bits>(
        loadAs<Ints8>(words_ + i / kParts * kPanelColumns + half * 8), i % kParts);
    if constexpr (HasZeros) return Arithmetic::subtract(terms, zeros_[half]);
    return terms;
  }
  void fetchAhead() const {
    constexpr int kWordsAhead = 512;
    for (int row = 0; row < Bits / 4; ++row)
      __builtin_prefetch(words_ + kWordsAhead + row * kPanelColumns);
  }
  /// So many terms further on, in the same group.
  PackedTerms after(int64_t terms) const {
    PackedTerms later = *this;
    later.words_ += terms * Bits / 2;
    return later;
  }
  void advance() { words_ += Bits / 4 * kPanelColumns; }

 private:
  const uint32_t* words_;
  const float* table_;
  std::array<Vector, 2> zeros_{};
};

/// Calls `body(terms)` with the `PackedTerms` that suit this weight.
template <typename Arithmetic>
void withPackedTerms(const PackedWeights& weights, int64_t panel, int64_t term, const auto& body) {
  auto withBits = [&]<int Bits>() {
    if constexpr (!kIsInBytes<Arithmetic>)
      if (weights.zeros) return body(PackedTerms<Arithmetic, Bits, true>(weights, panel, term));
    body(PackedTerms<Arithmetic, Bits, false>(weights, panel, term));
  };
  if (weights.bits == 4) return withBits.template operator()<4>();
  withBits.template operator()<8>();
}

/// Writes so many terms of a panel as rows of 16 floats, `stride` apart, with their scales.
inline void dequantizePanel(const PackedWeights& weights, int64_t panel, Span terms, float* to,
                            int64_t stride) {
  withPackedTerms<InFloats>(weights, panel, terms.begin, [&](auto packed) {
    for (int64_t term = terms.begin; term < terms.end;) {
      packed.beginGroup();
      const float* scales = weights.entryOf(weights.scales, panel, term);
      const std::array<Floats8, 2> factors{scales ? loadAs<Floats8>(scales) : Floats8{} + 1,
                                           scales ? loadAs<Floats8>(scales + 8) : Floats8{} + 1};
      const int64_t end = std::min(terms.end, (term / weights.groupDepth + 1) * weights.groupDepth);
      for (; term < end; term += kTermsAtOnce, packed.advance()) {
        packed.fetchAhead();
#pragma GCC unroll 8
        for (int i = 0; i < kTermsAtOnce; ++i, to += stride) {
          store(to, packed.at(i, 0) * factors[0]);
          store(to + 8, packed.at(i, 1) * factors[1]);
        }
      }
    }
  });
}

}  // namespace lazuli::runtime
