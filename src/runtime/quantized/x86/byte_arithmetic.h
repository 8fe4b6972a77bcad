// AVX2's product of bytes saturates, so it serves only the weights with which it cannot.
#pragma once

#include "runtime/quantized/arithmetic.h"

namespace lazuli::runtime {

/// The sums of neighbouring products, as int16.
inline Shorts16 pairsOf(Ints8 unsignedBytes, Ints8 signedBytes) {
  return Shorts16(_mm256_maddubs_epi16(__m256i(unsignedBytes), __m256i(signedBytes)));
}
inline Ints8 joined(Shorts16 pairs) {
  return Ints8(_mm256_madd_epi16(__m256i(pairs), _mm256_set1_epi16(1)));
}

template <ByteDots Encoding>
struct WithVnni : InBytes {
  static void add(Vector& sums, Ints8 left, Vector right) {
    if constexpr (Encoding == ByteDots::VexVnni)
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
  static constexpr int kRowsOfTile = 4;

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

}  // namespace lazuli::runtime
