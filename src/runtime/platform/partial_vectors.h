// Loads and stores of the first lanes of a vector, which touch no memory beyond those. The last
// parameter of a load only gives its type.
#pragma once

#include "runtime/platform/half.h"

namespace lazuli::runtime {

#ifdef __aarch64__

inline Floats4 loadFirst(const float* from, int count, Floats4) {
  return Floats4{from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}
inline void storeFirst(float* to, int count, Floats4 value) {
  to[0] = value[0];
  if (count > 1) to[1] = value[1];
  if (count > 2) to[2] = value[2];
}

#else

[[gnu::target("avx2")]] inline __m256i firstOfEight(int count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
[[gnu::target("avx2")]] inline Floats8 loadFirst(const float* from, int count, Floats8) {
  return _mm256_maskload_ps(from, firstOfEight(count));
}
[[gnu::target("avx2")]] inline void storeFirst(float* to, int count, Floats8 value) {
  _mm256_maskstore_ps(to, firstOfEight(count), value);
}
[[gnu::target("avx512f")]] inline Floats16 loadFirst(const float* from, int count, Floats16) {
  return _mm512_maskz_loadu_ps(__mmask16((1U << count) - 1), from);
}
[[gnu::target("avx512f")]] inline void storeFirst(float* to, int count, Floats16 value) {
  _mm512_mask_storeu_ps(to, __mmask16((1U << count) - 1), value);
}

#endif

}  // namespace lazuli::runtime
