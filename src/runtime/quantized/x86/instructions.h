// What the portable arithmetic needs of AVX2.
#pragma once

#include <immintrin.h>

#include "runtime/quantized/vectors.h"

namespace lazuli::runtime {

/// Adds each lane's two products of int16.
inline void addPairs(Ints8& sums, Ints8 left, Ints8 right) {
  // gcc would reorder these sums, and then run out of registers.
  Ints8 products;
  asm("vpmaddwd %[right], %[left], %[products]\n\tvpaddd %[products], %[sums], %[sums]"
      : [sums] "+x"(sums), [products] "=&x"(products)
      : [left] "x"(left), [right] "xm"(right));
}

// Of the first 8 or 16 bytes. gcc would widen them in halves.

using Bytes16 = __m128i;
inline Bytes16 loadEightBytes(const void* from) { return _mm_loadu_si64(from); }

template <bool IsSigned>
Ints8 widenedToInts(Bytes16 bytes) {
  return Ints8(IsSigned ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
}
template <bool IsSigned>
Shorts16 widenedToShorts(Bytes16 bytes) {
  return Shorts16(IsSigned ? _mm256_cvtepi8_epi16(bytes) : _mm256_cvtepu8_epi16(bytes));
}

/// Orders each lane's bytes as 0 2 1 3.
inline Ints8 withMiddleBytesSwapped(Ints8 words) {
  const __m128i order = _mm_setr_epi8(0, 2, 1, 3, 4, 6, 5, 7, 8, 10, 9, 11, 12, 14, 13, 15);
  return Ints8(_mm256_shuffle_epi8(__m256i(words), _mm256_broadcastsi128_si256(order)));
}

/// Each lane gets its two int16 of `first` and then those of `second`, as bytes.
inline Ints8 narrowedPairs(Ints8 first, Ints8 second) {
  const __m128i order = _mm_setr_epi8(0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15);
  return Ints8(_mm256_shuffle_epi8(_mm256_packs_epi16(__m256i(first), __m256i(second)),
                                   _mm256_broadcastsi128_si256(order)));
}

}  // namespace lazuli::runtime
