#include "runtime/dot_products.h"

#include <array>
#include <utility>

#include "runtime/prefetcher.h"
#include "runtime/transpose.h"

namespace lazuli::runtime {
namespace {

constexpr int kDotColumns = 4;
using Floats4 [[gnu::vector_size(16)]] = float;

/// The sum of the lanes of each.
template <typename V>
Floats4 addLanes(const V (&vectors)[kDotColumns]) {
  auto fold = [](V a, V b) {
    constexpr auto kAll = std::make_index_sequence<kLanes<V>>();
    return interleave<0>(a, b, kAll) + interleave<1>(a, b, kAll);
  };
  V mixed = fold(fold(vectors[0], vectors[2]), fold(vectors[1], vectors[3]));
  Floats8 half = __builtin_shufflevector(mixed, mixed, 0, 1, 2, 3, 4, 5, 6, 7);
  if constexpr (kLanes<V> == 16)
    half += __builtin_shufflevector(mixed, mixed, 8, 9, 10, 11, 12, 13, 14, 15);
  return __builtin_shufflevector(half, half, 0, 1, 2, 3) +
         __builtin_shufflevector(half, half, 4, 5, 6, 7);
}

/// Some rows of a product, by all the columns of its panel.
struct DotStrip {
  const PanelProduct& product;
  int64_t stride, firstRow;
  int64_t touches;  ///< Of the prefetcher, for each vector of depth.
};

template <typename V, int Rows>
void multiplyStrip(const DotStrip& strip, Prefetcher& shared) {
  const PanelProduct& product = strip.product;
  const int64_t whole = product.depth / kLanes<V> * kLanes<V>, touches = strip.touches;
  Prefetcher prefetcher = shared;
  std::array<const float*, Rows> left;
  std::copy_n(product.left + (strip.firstRow - product.rows.begin), Rows, left.begin());
  for (int64_t first = 0; first < product.columns.size(); first += kDotColumns) {
    const int64_t width = std::min<int64_t>(kDotColumns, product.columns.size() - first);
    std::array<const float*, kDotColumns> right;  // the last column stands in for missing ones
#pragma GCC unroll 4
    for (int i = 0; i < kDotColumns; ++i)
      right[i] = product.panel + (first + std::min<int64_t>(i, width - 1)) * strip.stride;
    V sums[Rows][kDotColumns] = {};
    for (int64_t at = 0; at < whole; at += kLanes<V>) {
      prefetcher.touch();
      for (int64_t i = 1; i < touches; ++i) prefetcher.touch();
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
      for (int row = 0; row < Rows; ++row)
        totals[row] +=
            left[row][at] * Floats4{right[0][at], right[1][at], right[2][at], right[3][at]};
    for (int row = 0; row < Rows; ++row) {
      const int64_t y = strip.firstRow + row, x = product.columns.begin + first;
      float* result = &product.result.at(y, x);
      const float* addend = product.addend.data ? &product.addend.at(y, x) : nullptr;
      if (width == kDotColumns)
        store(result, addend ? totals[row] + load<Floats4>(addend) : totals[row]);
      else
        for (int i = 0; i < width; ++i) result[i] = totals[row][i] + (addend ? addend[i] : 0);
    }
  }
  shared = prefetcher;
}

/// As many as the registers allow.
constexpr int stripRows(int lanes) { return lanes == 16 ? kTileRows : kTileRows / 2; }

template <size_t... I>
constexpr auto stripFunctions(std::index_sequence<I...>) {
  return std::array<void (*)(const DotStrip&, Prefetcher&), sizeof...(I)>{
      [](const DotStrip& strip, Prefetcher& prefetcher) {
        vectorized([&]<typename V>() {
          if constexpr (int(I) < stripRows(kLanes<V>)) multiplyStrip<V, I + 1>(strip, prefetcher);
        });
      }...};
}
constexpr auto kStripFunctions = stripFunctions(std::make_index_sequence<kTileRows>());

}  // namespace

bool suitsDotProducts(const Matrix& right, int64_t rows, int64_t depth) {
  // Adding up costs the same for each element of the result, and packing for each of the operand.
  constexpr int64_t kShallowest = 64, kMostRows = 128;
  static const int64_t ratio = getenv("DOT") ? atoi(getenv("DOT")) : 8;
  return right.down == 1 && depth >= kShallowest && rows <= kMostRows && rows * ratio <= depth;
}

void multiplyByColumns(const PanelProduct& product, int64_t stride, const Upcoming& upcoming) {
  const int lanes = floatLanes();
  const int64_t strips = piecesOf(product.rows.size(), stripRows(lanes)),
                touches = piecesOf(kDotColumns * lanes, 16 * strips);  // a cache line each
  Prefetcher prefetcher(
      upcoming, product.panel,
      strips * piecesOf(product.columns.size(), kDotColumns) * (product.depth / lanes) * touches);
  for (int64_t number = 0; number < strips; ++number) {
    Span rows = product.rows.share(number, strips);
    kStripFunctions[rows.size() - 1]({product, stride, rows.begin, touches}, prefetcher);
    if (product.epilogue) (*product.epilogue)(rows, product.columns);
  }
}

}  // namespace lazuli::runtime
