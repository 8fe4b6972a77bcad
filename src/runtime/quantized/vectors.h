// Quantized kernels work on 256 bits at a time, which are two registers with NEON.
#pragma once

#include <cstring>

#include "runtime/platform/simd.h"

namespace lazuli::runtime {

using Ints8 [[gnu::vector_size(32)]] = int32_t;
using UnsignedShorts16 [[gnu::vector_size(32)]] = uint16_t;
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

}  // namespace lazuli::runtime
