// Winograd's F(m, 3): m outputs of a filter of 3 from m + 2 multiplications, where the direct
// method takes 3m. With m = 2, for inputs d and a filter g:
//
//     input(d)  = d0 - d2,  d1 + d2,             d2 - d1,             d3 - d1
//     filter(g) = g0,       (g0 + g1 + g2) / 2,  (g0 - g1 + g2) / 2,  g2
//     output(p) = p0 + p1 + p2,  p1 - p2 + p3          of their products p
//
// The filter's gradient goes the same way back, so it needs the transposes of the last two.

#pragma once

#include <array>

#include "runtime/platform/simd.h"

namespace lazuli::runtime {

template <int M, typename V>
struct Transforms;

template <typename V>
struct Transforms<2, V> {
  static std::array<V, 4> input(const std::array<V, 4>& d) {
    return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]};
  }
  static std::array<V, 4> filter(const std::array<V, 3>& g) {
    V even = (g[0] + g[2]) * 0.5F;
    return {g[0], even + g[1] * 0.5F, even - g[1] * 0.5F, g[2]};
  }
  static std::array<V, 2> output(const std::array<V, 4>& p) {
    return {p[0] + p[1] + p[2], p[1] - p[2] + p[3]};
  }
  static std::array<V, 4> outputBack(const std::array<V, 2>& y) {
    return {y[0], y[0] + y[1], y[0] - y[1], y[1]};
  }
  static std::array<V, 3> filterBack(const std::array<V, 4>& u) {
    V even = (u[1] + u[2]) * 0.5F;
    return {u[0] + even, (u[1] - u[2]) * 0.5F, even + u[3]};
  }
};

/// It evaluates at 0, ±a, ±b and infinity. These two round less than the usual 1 and 2.
template <typename V>
struct Transforms<4, V> {
  static constexpr float kA = 0.625F, kB = 1.5F, kA2 = kA * kA, kB2 = kB * kB;
  static constexpr float kAtZero = 1 / (kA2 * kB2), kAtA = 1 / (2 * kA2 * (kA2 - kB2)),
                         kAtB = 1 / (2 * kB2 * (kB2 - kA2));

  static std::array<V, 6> input(const std::array<V, 6>& d) {
    V evenA = d[4] - kB2 * d[2], oddA = d[3] - kB2 * d[1];
    V evenB = d[4] - kA2 * d[2], oddB = d[3] - kA2 * d[1];
    return {d[4] + kA2 * kB2 * d[0] - (kA2 + kB2) * d[2],
            evenA + kA * oddA,
            evenA - kA * oddA,
            evenB + kB * oddB,
            evenB - kB * oddB,
            d[5] + kA2 * kB2 * d[1] - (kA2 + kB2) * d[3]};
  }
  static std::array<V, 6> filter(const std::array<V, 3>& g) {
    V evenA = kAtA * (g[0] + kA2 * g[2]), evenB = kAtB * (g[0] + kB2 * g[2]);
    return {kAtZero * g[0],           evenA + kAtA * kA * g[1], evenA - kAtA * kA * g[1],
            evenB + kAtB * kB * g[1], evenB - kAtB * kB * g[1], g[2]};
  }
  static std::array<V, 4> output(const std::array<V, 6>& p) {
    V evenA = p[1] + p[2], oddA = p[1] - p[2], evenB = p[3] + p[4], oddB = p[3] - p[4];
    return {p[0] + evenA + evenB, kA * oddA + kB * oddB, kA2 * evenA + kB2 * evenB,
            p[5] + kA2 * kA * oddA + kB2 * kB * oddB};
  }
  static std::array<V, 6> outputBack(const std::array<V, 4>& y) {
    V evenA = y[0] + kA2 * y[2], oddA = y[1] + kA2 * y[3];
    V evenB = y[0] + kB2 * y[2], oddB = y[1] + kB2 * y[3];
    return {y[0], evenA + kA * oddA, evenA - kA * oddA, evenB + kB * oddB, evenB - kB * oddB, y[3]};
  }
  static std::array<V, 3> filterBack(const std::array<V, 6>& u) {
    V evenA = kAtA * (u[1] + u[2]), evenB = kAtB * (u[3] + u[4]);
    return {kAtZero * u[0] + evenA + evenB, kAtA * kA * (u[1] - u[2]) + kAtB * kB * (u[3] - u[4]),
            u[5] + kA2 * evenA + kB2 * evenB};
  }
};

/// Applies a transform down and across a square, whose elements are numbered row by row.
template <typename V, size_t In, size_t Out, std::array<V, Out> Transform(const std::array<V, In>&)>
void bothWays(const auto& read, auto write) {
  std::array<std::array<V, In>, Out> half;
#pragma GCC unroll 6
  for (size_t x = 0; x < In; ++x) {
    std::array<V, In> column;
#pragma GCC unroll 6
    for (size_t y = 0; y < In; ++y) column[y] = read(y * In + x);
    std::array<V, Out> result = Transform(column);
#pragma GCC unroll 6
    for (size_t y = 0; y < Out; ++y) half[y][x] = result[y];
  }
#pragma GCC unroll 6
  for (size_t y = 0; y < Out; ++y) {
    std::array<V, Out> result = Transform(half[y]);
#pragma GCC unroll 6
    for (size_t x = 0; x < Out; ++x) write(y * Out + x, result[x]);
  }
}

/// Calls `body<M, V>()` for a tile size and the instruction set's vector type.
void withTile(InstructionSet isa, int tile, const auto& body) {
  if (tile == 2) return vectorized(isa, [&]<typename V>() { body.template operator()<2, V>(); });
  vectorized(isa, [&]<typename V>() { body.template operator()<4, V>(); });
}

/// Notices a NaN or an infinity among the vectors that it is shown.
template <typename V>
class FiniteCheck {
 public:
  void operator()(V value) { total_ += value * 0.0F; }
  bool passed() const {
    float sum = 0;
    for (int lane = 0; lane < kLanes<V>; ++lane) sum += total_[lane];
    return sum == 0;
  }

 private:
  V total_ = {};
};

}  // namespace lazuli::runtime
