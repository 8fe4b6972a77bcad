#include "runtime/gemm/dot_products.h"

#include <array>
#include <utility>

#include "runtime/gemm/prefetcher.h"
#include "runtime/platform/transpose.h"

namespace lazuli::runtime {
namespace {

constexpr int kDotColumns = kStreams;

/// The sum of the lanes of each.
template <typename V>
Floats4 addLanes(const std::array<V, kDotColumns>& vectors) {
  auto fold = [](V a, V b) {
    constexpr auto kAll = std::make_index_sequence<kLanes<V>>();
    return interleave<0>(a, b, kAll) + interleave<1>(a, b, kAll);
  };
  V mixed = fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3]));
  if constexpr (kLanes<V> == 4) {
    return mixed;
  } else {
    Floats8 half = __builtin_shufflevector(mixed, mixed, 0, 1, 2, 3, 4, 5, 6, 7);
    if constexpr (kLanes<V> == 16)
      half += __builtin_shufflevector(mixed, mixed, 8, 9, 10, 11, 12, 13, 14, 15);
    return __builtin_shufflevector(half, half, 0, 1, 2, 3) +
           __builtin_shufflevector(half, half, 4, 5, 6, 7);
  }
}

/// The columns of a round are `gap` apart: neighbours, or one from each stream.
template <typename V, typename T, int Rows>
void multiplyRows(const MicroGemm& product, const SourceMatrix& matrix, int64_t gap,
                  const PrefetchRange& upcoming) {
  constexpr int kLinesPerStep = kDotColumns * kLanes<V> * sizeof(T) / kAlignment;
  const int64_t steps = product.depth / kLanes<V>, whole = steps * kLanes<V>,
                rounds = divideCeil(product.columns.size(), kDotColumns);
  Prefetcher prefetcher(upcoming, product.left[0], rounds * steps * kLinesPerStep);
  std::array<const float*, Rows> left;
  std::copy_n(product.left, Rows, left.begin());
  for (int64_t round = 0; round < rounds; ++round) {
    const int64_t first = gap == 1 ? round * kDotColumns : round;
    int64_t width = kDotColumns;
    while (first + (width - 1) * gap >= product.columns.size()) --width;
    std::array<const T*, kDotColumns> right;  // the last column stands in for missing ones
#pragma GCC unroll 4
    for (int i = 0; i < kDotColumns; ++i)
      right[i] = matrix.address<T>(0, first + std::min<int64_t>(i, width - 1) * gap);
    std::array<std::array<V, kDotColumns>, Rows> sums = {};
    for (int64_t at = 0; at < whole; at += kLanes<V>) {
#pragma GCC unroll 4
      for (int i = 0; i < kLinesPerStep; ++i) prefetcher.touch();
#pragma GCC unroll 4
      for (int i = 0; i < kDotColumns; ++i)
#pragma GCC unroll 6
        for (int row = 0; row < Rows; ++row)
          sums[row][i] += load<V>(left[row] + at) * load<V>(right[i] + at);
    }
    std::array<Floats4, Rows> totals;
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) totals[row] = addLanes(sums[row]);
    for (int64_t at = whole; at < product.depth; ++at)
#pragma GCC unroll 6
      for (int row = 0; row < Rows; ++row)
        totals[row] += left[row][at] * Floats4{toFloat(right[0][at]), toFloat(right[1][at]),
                                               toFloat(right[2][at]), toFloat(right[3][at])};
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const int64_t y = product.rows.begin + row, x = product.columns.begin + first;
      float* result = &product.result.at(y, x);
      const float* addend = product.addend.data ? &product.addend.at(y, x) : nullptr;
      if (width == kDotColumns && gap == 1)
        store(result, addend ? totals[row] + load<Floats4>(addend) : totals[row]);
      else
        for (int i = 0; i < width; ++i)
          result[i * gap] = totals[row][i] + (addend ? addend[i * gap] : 0);
    }
  }
}

using DotFunction = void(InstructionSet, const MicroGemm&, const SourceMatrix&, int64_t,
                         const PrefetchRange&);

template <size_t... I>
constexpr auto dotFunctions(std::index_sequence<I...>) {
  return std::array<DotFunction*, sizeof...(I)>{[](InstructionSet isa, const MicroGemm& product,
                                                   const SourceMatrix& right, int64_t gap,
                                                   const PrefetchRange& upcoming) {
    vectorized(isa, right.dtype, [&]<typename V, typename T>() {
      if constexpr (int(I) < mostDotRows(kLanes<V>))
        multiplyRows<V, T, I + 1>(product, right, gap, upcoming);
    });
  }...};
}
constexpr auto kDotFunctions = dotFunctions(std::make_index_sequence<kTileRows>());

}  // namespace

void multiplyByColumns(InstructionSet isa, const MicroGemm& product, const SourceMatrix& right,
                       const PrefetchRange& upcoming) {
  kDotFunctions[product.rows.size() - 1](isa, product, right, 1, upcoming);
}

void streamColumns(InstructionSet isa, const MicroGemm& product, const SourceMatrix& right) {
  kDotFunctions[product.rows.size() - 1](isa, product, right,
                                         divideCeil(product.columns.size(), kStreams), {});
}

}  // namespace lazuli::runtime
