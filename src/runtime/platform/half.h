// Narrow numbers, which stay so in memory and get 32 bits as they are loaded.

#pragma once

#ifdef __aarch64__
#include <arm_neon.h>
#else
#include <immintrin.h>
#endif

#include <bit>

#include "runtime/platform/simd.h"
#include "support/dtype.h"

namespace lazuli::runtime {

enum class BFloat16 : uint16_t {};
enum class Float16 : uint16_t {};

inline float toFloat(float number) { return number; }
inline float toFloat(BFloat16 number) { return std::bit_cast<float>(uint32_t(number) << 16); }

#ifdef __aarch64__

inline float toFloat(Float16 number) { return std::bit_cast<__fp16>(number); }

inline void widen(const BFloat16* from, Floats4& to) {
  to = Floats4(vshll_n_u16(vld1_u16(reinterpret_cast<const uint16_t*>(from)), 16));
}
inline void widen(const Float16* from, Floats4& to) {
  to = vcvt_f32_f16(float16x4_t(vld1_u16(reinterpret_cast<const uint16_t*>(from))));
}
inline void widen(const uint8_t* from, Words4& to) {
  to = Words4{from[0], from[1], from[2], from[3]};
}

#else

[[gnu::target("f16c")]] inline float toFloat(Float16 number) { return _cvtsh_ss(uint16_t(number)); }

// gcc would do these conversions in halves, or lane by lane.

[[gnu::target("avx2")]] inline void widen(const BFloat16* from, Floats8& to) {
  __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  to = _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(bits), 16));
}
[[gnu::target("avx512f")]] inline void widen(const BFloat16* from, Floats16& to) {
  __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  to = _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(bits), 16));
}
[[gnu::target("avx2,f16c")]] inline void widen(const Float16* from, Floats8& to) {
  to = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
}
[[gnu::target("avx512f")]] inline void widen(const Float16* from, Floats16& to) {
  to = _mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}
[[gnu::target("avx2")]] inline void widen(const uint8_t* from, Words8& to) {
  to = Words8(_mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from))));
}
[[gnu::target("avx512f")]] inline void widen(const uint8_t* from, Words16& to) {
  to = Words16(_mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
}

#endif

template <typename V, typename Half>
  requires std::is_enum_v<Half>
V load(const Half* from) {
  V wide;
  widen(from, wide);
  return wide;
}

/// Calls `body<V, T>()`, where `T` is the type of float32, bfloat16 or float16.
void vectorized(InstructionSet isa, DType dtype, const auto& body) {
  auto forElement = [&]<typename T>(T) {
    vectorized(isa, [&]<typename V>() { body.template operator()<V, T>(); });
  };
  switch (dtype) {
    case DType::BFloat16: return forElement(BFloat16());
    case DType::Float16: return forElement(Float16());
    default: return forElement(float());
  }
}

}  // namespace lazuli::runtime
