// The ways to multiply by a quantized weight, all of them exact for integers. In each, a lane of 32
// bits takes `kTerms` terms of one column at a time, and the left operand is converted to `Element`
// beforehand.
#pragma once

#include <immintrin.h>

#include <cstring>
#include <numeric>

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

/// The others take the input as uint8, whose zero point comes off the sums. The weight has none.
struct InBytes {
  using Element = uint8_t;
  using Vector = Ints8;
  static constexpr int kTerms = 4;

  template <int Bits>
  static Vector decode(Ints8 words, int part) {
    auto reordered = [](__m256i bytes, __m128i order) {
      return Ints8(_mm256_shuffle_epi8(bytes, _mm256_broadcastsi128_si256(order)));
    };
    if (Bits == 8)
      return reordered(__m256i(words),
                       _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15));
    return reordered(_mm256_packs_epi16(__m256i(InShorts::decode<Bits>(words, 2 * part)),
                                        __m256i(InShorts::decode<Bits>(words, 2 * part + 1))),
                     _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15));
  }
  /// What the sums start from, for a row's zero point and the sums of the columns' weights.
  static Vector offset(int32_t zero, Vector columnSums) { return -zero * columnSums; }

 protected:
  /// The sums of neighbouring products, as int16.
  static Shorts16 pairsOf(Ints8 left, Vector right) {
    return Shorts16(_mm256_maddubs_epi16(__m256i(left), __m256i(right)));
  }
  static Ints8 joined(Shorts16 pairs) {
    return Ints8(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1)));
  }
};

template <Vnni Encoding>
struct WithVnni : InBytes {
  static void add(Vector& sums, Ints8 left, Vector right) {
    if constexpr (Encoding == Vnni::Vex)
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "xm"(right));
    else
      asm("%{evex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "xm"(right));
  }
};

/// With weights of four bits, the products of 32 terms can be summed in a lane's two int16.
struct InNibbles : InBytes {
  static constexpr int64_t kLongestRun = 32;

  static Vector offset(int32_t zero, Vector columnSums) {
    return Ints8(int16_t(-zero) * Shorts16(columnSums));
  }
  static void add(Vector& sums, Ints8 left, Vector right) {
    Ints8 products;
    asm("vpmaddubsw %[right], %[left], %[products]\n\tvpaddw %[products], %[sums], %[sums]"
        : [sums] "+x"(sums), [products] "=&x"(products)
        : [left] "x"(left), [right] "xm"(right));
  }
  static Ints8 total(Vector sums) { return joined(Shorts16(sums)); }
};

/// Without its outliers (`outliers.h`), eight terms of any weight can be summed so.
struct WithoutOutliers : InBytes {
  /// Only for a `left` of ones.
  static void add(Vector& sums, Ints8 left, Vector right) { sums += joined(pairsOf(left, right)); }
  static void addBoth(Vector& sums, Ints8 left, Vector right, Ints8 nextLeft, Vector nextRight) {
    static constexpr Ints8 kOnes = Ints8{} + 0x10001;
    Ints8 first, second;
    asm("vpmaddubsw %[right], %[left], %[first]\n\t"
        "vpmaddubsw %[nextRight], %[nextLeft], %[second]\n\t"
        "vpaddw %[second], %[first], %[first]\n\t"
        "vpmaddwd %[ones], %[first], %[first]\n\t"
        "vpaddd %[first], %[sums], %[sums]"
        : [sums] "+x"(sums), [first] "=&x"(first), [second] "=&x"(second)
        : [left] "x"(left), [right] "x"(right), [nextLeft] "x"(nextLeft),
          [nextRight] "x"(nextRight), [ones] "m"(kOnes));
  }
};

/// As many as the registers hold.
template <typename Arithmetic>
inline constexpr int kRowsOfTile = std::is_same_v<Arithmetic, WithoutOutliers> ? 4 : 6;

/// The terms after which the sums leave the registers, for groups of this depth.
template <typename Arithmetic>
int64_t runDepthFor(int64_t groupDepth) {
  return std::is_same_v<Arithmetic, InNibbles> ? std::gcd(groupDepth, InNibbles::kLongestRun)
                                               : groupDepth;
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
