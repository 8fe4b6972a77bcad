#pragma once

#include <array>
#include <utility>

#include "runtime/platform/half.h"

namespace lazuli::runtime {

template <int Half, typename V, size_t... Lane>
V interleave(V a, V b, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(a, b, (Half * kLanes<V> / 2 + Lane / 2 + Lane % 2 * kLanes<V>)...);
}

/// Interleaving the two halves of a square, once for each bit of its side, transposes it.
template <typename V>
void transposeSquare(const auto* from, int64_t stride, float* to, int64_t toStride) {
  constexpr int kSide = kLanes<V>;
  std::array<V, kSide> rows, next;
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) rows[i] = load<V>(from + i * stride);
#pragma GCC unroll 4
  for (int bit = 1; bit < kSide; bit *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      next[2 * i] = interleave<0>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>());
      next[2 * i + 1] =
          interleave<1>(rows[i], rows[i + kSide / 2], std::make_index_sequence<kSide>());
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store(to + i * toStride, rows[i]);
}

}  // namespace lazuli::runtime
