// One source for AVX2, AVX-512 and NEON: hand-written kernels are templates over a vector type.

#pragma once

#include <type_traits>

#include "runtime/platform/machine.h"

namespace lazuli::runtime {

using Floats4 [[gnu::vector_size(16)]] = float;
using Floats8 [[gnu::vector_size(32)]] = float;
using Floats16 [[gnu::vector_size(64)]] = float;

template <typename V>
inline constexpr int kLanes = sizeof(V) / sizeof(float);

using Words4 [[gnu::vector_size(16)]] = uint32_t;
using Words8 [[gnu::vector_size(32)]] = uint32_t;
using Words16 [[gnu::vector_size(64)]] = uint32_t;
/// As many unsigned integers as `V` has floats.
template <typename V>
using WordsLike =
    std::conditional_t<kLanes<V> == 4, Words4, std::conditional_t<kLanes<V> == 8, Words8, Words16>>;

template <typename V>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  V value;
};

template <typename V>
V load(const float* from) {
  return reinterpret_cast<const Unaligned<V>*>(from)->value;
}

template <typename V>
void store(float* to, V value) {
  reinterpret_cast<Unaligned<V>*>(to)->value = value;
}

/// `a < b ? yes : no` and `a == b ? yes : no`, in each lane. gcc does a comparison lane by lane
/// unless the very function that holds it is for AVX-512, so kernels compare only through these.
template <typename T, typename V>
V whereLess(T a, T b, V yes, V no) {
  return a < b ? yes : no;
}
template <typename T, typename V>
V whereEqual(T a, T b, V yes, V no) {
  return a == b ? yes : no;
}
#ifndef __aarch64__
template <typename T, typename V>
  requires(sizeof(V) == sizeof(Floats16))
[[gnu::target("avx512f,avx512dq")]] V whereLess(T a, T b, V yes, V no) {
  return a < b ? yes : no;
}
template <typename T, typename V>
  requires(sizeof(V) == sizeof(Floats16))
[[gnu::target("avx512f,avx512dq")]] V whereEqual(T a, T b, V yes, V no) {
  return a == b ? yes : no;
}
#endif

/// `b`, if either is NaN.
template <typename V>
V greater(V a, V b) {
  return whereLess(b, a, a, b);
}

/// Calls `body<V>()` with the instruction set's vector type. All that it calls is inlined, and so
/// is compiled for the same instructions.
#ifdef __aarch64__
[[gnu::flatten]] void vectorized(InstructionSet, const auto& body) {
  body.template operator()<Floats4>();
}

#else

[[gnu::target("avx512f,avx512vl,avx512dq,fma,f16c"),
  gnu::flatten]] void withAvx512(const auto& body) {
  body.template operator()<Floats16>();
}

[[gnu::target("avx2,fma,f16c"), gnu::flatten]] void withAvx2(const auto& body) {
  body.template operator()<Floats8>();
}

[[gnu::target("avx512f,avx512vl,avx512dq,avx512bf16,fma,f16c"), gnu::flatten]] void
withAvx512Bfloat16(const auto& body) {
  body.template operator()<Floats16>();
}

void vectorized(InstructionSet isa, const auto& body) {
  if (isa == InstructionSet::Avx2)
    withAvx2(body);
  else
    withAvx512(body);
}

#endif

}  // namespace lazuli::runtime
