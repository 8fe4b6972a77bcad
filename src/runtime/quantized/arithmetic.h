// The three ways to multiply by a quantized weight. In each, a lane of 32 bits takes `kTerms` terms
// of one column at a time, and the left operand is converted to `Element` beforehand.
#pragma once

#include <immintrin.h>

#include <cstring>

#include "runtime/platform/simd.h"
#include "runtime/quantized/packed_weights.h"

namespace lazuli::runtime {

using Ints8 [[gnu::vector_size(32)]] = int32_t;
using Shorts16 [[gnu::vector_size(32)]] = int16_t;

template <typename V>
V loadAs(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof(V));
  return value;
}

inline Floats8 toFloats(Floats8 numbers) { return numbers; }
inline Floats8 toFloats(Ints8 numbers) { return __builtin_convertvector(numbers, Floats8); }

/// The 32 bits at an address, in every lane.
inline Ints8 repeated(const void* from) { return Ints8{} + loadAs<int32_t>(from); }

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

/// AVX2's product of bytes saturates, and its product of int16 does not. That also has room to take
/// the zero points off first.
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
    return Ints8(Shorts16(above ? Ints8(_mm256_slli_epi16(__m256i(words), above)) : words) >>
                 (16 - Bits));
  }
  static Vector subtract(Vector terms, Vector zeros) {
    return Ints8(Shorts16(terms) - Shorts16(zeros));
  }
  static void add(Vector& sums, Ints8 left, Vector right) {
    // gcc would reorder these sums, and then run out of registers.
    Ints8 products;
    asm("vpmaddwd %[right], %[left], %[products]\n\tvpaddd %[products], %[sums], %[sums]"
        : [sums] "+x"(sums), [products] "=&x"(products)
        : [left] "x"(left), [right] "xm"(right));
  }
};

/// VNNI takes the input as uint8, whose zero point comes off the sums. The weight has none.
template <Vnni Encoding>
struct InBytes {
  using Element = uint8_t;
  using Vector = Ints8;
  static constexpr int kTerms = 4;

  template <int Bits>
  static Vector decode(Ints8 words, int part) {
    return joined(InShorts::decode<Bits>(words, 2 * part),
                  InShorts::decode<Bits>(words, 2 * part + 1));
  }
  static void add(Vector& sums, Ints8 left, Vector right) {
    if constexpr (Encoding == Vnni::Vex)
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "xm"(right));
    else
      asm("%{evex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "xm"(right));
  }

 private:
  /// Two pairs of int16 in each lane, as four bytes.
  static Ints8 joined(Ints8 first, Ints8 second) {
    auto narrowed = [](Words8 pairs) { return (pairs & 0xff) | (pairs >> 8 & 0xff00); };
    return Ints8(narrowed(Words8(first)) | narrowed(Words8(second)) << 16);
  }
};

template <typename Arithmetic>
inline constexpr bool kIsInBytes = Arithmetic::kTerms == 4;

/// Eight terms of 16 columns, straight from a packed panel.
template <typename Arithmetic, int Bits, bool HasZeros>
class PackedTerms {
 public:
  using Vector = Arithmetic::Vector;

  PackedTerms(const PackedWeights& weights, int64_t panel, int64_t term)
      : words_(weights.wordsOf(panel, term)), table_(weights.entryOf(weights.zeros, panel, term)) {}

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
