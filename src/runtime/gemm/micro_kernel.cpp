#include "runtime/gemm/micro_kernel.h"

#include <array>
#include <utility>

#include "runtime/gemm/prefetcher.h"
#include "runtime/gemm/terms.h"
#include "runtime/platform/partial_vectors.h"
#include "runtime/platform/transpose.h"

namespace lazuli::runtime {
namespace {

struct Tile {
  const float* const* left;
  const float* panel;
  float* result;
  const float* addend;
  int64_t resultStride, addendStride;
  int lastLanes = 0;  ///< If not 0, the rows end after so many lanes of their last vector.

  Tile rightOf(int64_t columns) const {
    return {left,         panel + columns, result + columns, addend ? addend + columns : nullptr,
            resultStride, addendStride,    lastLanes};
  }
};

template <typename Terms, typename V, int Rows, int Vectors>
void multiplyTile(const MicroGemm& product, const Tile& tile, Prefetcher& shared) {
  constexpr int kRowsAhead = 8;  // of the panel, on their way from the second cache to the first
  V sums[Rows][Vectors] = {};
  auto forEachSum = [&](const auto& visit) {
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row)
#pragma GCC unroll 8
      for (int i = 0; i < Vectors; ++i) visit(sums[row][i], row, i * kLanes<V>);
  };
  forEachSum([&](V&, int row, int column) {
    if (column % 16 == 0) __builtin_prefetch(tile.result + row * tile.resultStride + column);
  });
  Prefetcher prefetcher = shared;
  const float* panel = tile.panel;
  const int64_t step = product.step;
  // A shallow panel is near at hand, and a core that is shared has no slots for spare instructions.
  constexpr int64_t kShallow = 144;
  const bool fetchesNothing = prefetcher.isIdle() && product.segments * product.depth <= kShallow;
  for (int64_t segment = 0; segment < product.segments; ++segment) {
    std::array<const float*, Rows> left;
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) left[row] = tile.left[segment * product.rows.size() + row];
    const float* end = panel + product.depth * kPanel;
    auto addRowOfPanel = [&](int64_t at) {
      forEachSum([&](V& sum, int row, int column) {
        sum = Terms::multiplyAdd(sum, left[row][at], load<V>(panel + column));
      });
    };
    if (fetchesNothing) {
#pragma GCC unroll 2
      for (int64_t at = 0; panel != end; panel += kPanel, at += step) addRowOfPanel(at);
      continue;
    }
    for (int64_t at = 0; panel != end; panel += kPanel, at += step) {
      prefetcher.touch();
#pragma GCC unroll 4
      for (int column = 0; column < Vectors * kLanes<V>; column += 16)
        __builtin_prefetch(panel + kRowsAhead * kPanel + column);
      addRowOfPanel(at);
    }
  }
  shared = prefetcher;
  const int lastLanes = tile.lastLanes;
  auto isPartial = [=](int column) { return column == (Vectors - 1) * kLanes<V> && lastLanes; };
  if (tile.addend)
    forEachSum([&](V& sum, int row, int column) {
      const float* from = tile.addend + row * tile.addendStride + column;
      sum += isPartial(column) ? loadFirst(from, lastLanes, V()) : load<V>(from);
    });
  forEachSum([&, result = tile.result, stride = tile.resultStride](V& sum, int row, int column) {
    float* to = result + row * stride + column;
    isPartial(column) ? storeFirst(to, lastLanes, sum) : store(to, sum);
  });
}

/// Makes so many tiles side by side, since a call costs much beside a shallow one.
using TileFunction = void(InstructionSet, const MicroGemm&, const Tile&, int64_t, Prefetcher&);
constexpr int kMostVectors = 8;

/// The vectors across a tile: as many as the registers allow, up to a panel.
constexpr int vectorsAcross(int lanes, int64_t rows) {
  if (lanes == 16) return 4;
  if (lanes == 4) return rows <= 2 ? 8 : 4;
  return rows == 1 ? 8 : rows <= 3 ? 4 : 2;
}

/// By rows and vectors. Each is a function of its own, so that it has all the registers.
template <typename Terms, size_t... I>
constexpr auto tileFunctions(std::index_sequence<I...>) {
  return std::array<TileFunction*, sizeof...(I)>{[](InstructionSet isa, const MicroGemm& product,
                                                    const Tile& first, int64_t count,
                                                    Prefetcher& prefetcher) {
    Terms::run(isa, [&]<typename V>() {
      constexpr int kRows = I / kMostVectors + 1, kVectors = I % kMostVectors + 1;
      if constexpr (kVectors <= vectorsAcross(kLanes<V>, kRows))
        for (int64_t i = 0; i < count; ++i)
          multiplyTile<Terms, V, kRows, kVectors>(product, first.rightOf(i * kVectors * kLanes<V>),
                                                  prefetcher);
    });
  }...};
}
template <typename Terms>
constexpr auto kTileFunctions =
    tileFunctions<Terms>(std::make_index_sequence<kTileRows * kMostVectors>());

template <typename Terms>
void streamWith(InstructionSet isa, const MicroGemm& product) {
  Terms::run(isa, [&]<typename V>() {
    constexpr int kVectors = kPanel / kLanes<V>;
    V sums[kVectors] = {};
    auto addRow = [&, left = product.left[0], panel = product.panel](int64_t at) {
#pragma GCC unroll 16
      for (int i = 0; i < kVectors; ++i)
        sums[i] =
            Terms::multiplyAdd(sums[i], left[at], load<V>(panel + at * kPanel + i * kLanes<V>));
    };
    const int64_t length = product.depth / kStreams;
    for (int64_t at = 0; at < length; ++at)
#pragma GCC unroll 4
      for (int stream = 0; stream < kStreams; ++stream) addRow(stream * length + at);
    for (int64_t at = length * kStreams; at < product.depth; ++at) addRow(at);
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      const int64_t row = product.rows.begin, column = product.columns.begin + i * kLanes<V>;
      if (product.addend.data) sums[i] += load<V>(&product.addend.at(row, column));
      store(&product.result.at(row, column), sums[i]);
    }
  });
}

}  // namespace

void packPanel(InstructionSet isa, const SourceMatrix& given, int64_t depth, int64_t width,
               float* panel, int64_t stride) {
  vectorized(isa, given.dtype, [=]<typename V, typename T>() {
    constexpr int kSide = kLanes<V>;
    const SourceMatrix source = given;  // no store can change a local copy
    int64_t doneRows = 0, doneColumns = width / kSide * kSide;
    if (source.across == 1) {
      for (; doneRows < depth; ++doneRows)
#pragma GCC unroll 8
        for (int64_t column = 0; column < kPanel; column += kSide)
          if (column < doneColumns)
            store(panel + doneRows * stride + column,
                  load<V>(source.address<T>(doneRows) + column));
    } else if (source.down == 1) {
      doneRows = depth / kSide * kSide;
      for (int64_t column = 0; column < doneColumns; column += kSide)
        for (int64_t row = 0; row < doneRows; row += kSide)
          transposeSquare<V>(source.address<T>(row, column), source.across,
                             panel + row * stride + column, stride);
    }
    for (int64_t row = doneColumns < width ? 0 : doneRows; row < depth; ++row) {
      if (doneColumns < width) store(panel + row * stride + doneColumns, V{});
      for (int64_t column = row < doneRows ? doneColumns : 0; column < width; ++column)
        panel[row * stride + column] = toFloat(*source.address<T>(row, column));
    }
  });
}

void copyRows(InstructionSet isa, const SourceMatrix& source, int64_t rows, int64_t columns,
              const Matrix& copy, float factor) {
  vectorized(isa, source.dtype, [&]<typename V, typename T>() {
    const int64_t step = source.across, count = columns,
                  whole = step == 1 ? count / kLanes<V> * kLanes<V> : 0;
    const float scale = factor;
    for (int64_t row = 0; row < rows; ++row) {
      const T* from = source.address<T>(row);
      float* to = &copy.at(row, 0);
      for (int64_t i = 0; i < whole; i += kLanes<V>) store(to + i, load<V>(from + i) * scale);
      for (int64_t i = whole; i < count; ++i) to[i] = toFloat(from[i * step]) * scale;
    }
  });
}

void multiply(InstructionSet isa, const MicroGemm& product, const PrefetchRange& upcoming,
              const PrefetchRange& besides) {
  const int lanes = floatLanes(isa), shift = std::countr_zero(unsigned(lanes)),
            stripWidth = lanes * vectorsAcross(lanes, std::min(product.rows.size(), kTileRows));
  const int64_t tiles = divideCeil(product.rows.size(), kTileRows);
  // Tiles of equal height, as one of a row or two would be slow.
  const int64_t lowest = product.rows.size() / tiles, taller = product.rows.size() % tiles;
  const int64_t strips = product.columns.size() / stripWidth,
                rest = product.columns.size() % stripWidth;
  const auto& functions =
      product.isPaired ? kTileFunctions<PairedTerms> : kTileFunctions<FloatTerms>;
  Prefetcher prefetcher(upcoming, product.panel,
                        tiles * (strips + (rest > 0)) * product.segments * product.depth);
  constexpr int64_t kLine = 16;
  const int64_t floatsPerTile =
      besides.length ? divideCeil(besides.length, tiles * kLine) * kLine : 0;
  // Beside a shallow tile, a call of the epilogue costs much.
  const int64_t rowsPerEpilogue = product.segments * product.depth <= kPanel ? 8 * kTileRows : 1;
  for (int64_t number = 0, first = product.rows.begin, finished = first; number < tiles; ++number) {
    fetchNow({besides.start + number * floatsPerTile, floatsPerTile});
    int64_t rows = lowest + (number < taller);
    auto functionFor = [&](int64_t width) {
      return functions[(rows - 1) * kMostVectors + ((width - 1) >> shift)];
    };
    Tile tile{product.left + (first - product.rows.begin),
              product.panel,
              &product.result.at(first, product.columns.begin),
              product.addend.data ? &product.addend.at(first, product.columns.begin) : nullptr,
              product.result.down,
              product.addend.down};
    if (strips) functionFor(stripWidth)(isa, product, tile, strips, prefetcher);
    tile = tile.rightOf(strips * stripWidth);
    tile.lastLanes = int(rest & (lanes - 1));
    if (rest) functionFor(rest)(isa, product, tile, 1, prefetcher);
    first += rows;
    if (product.epilogue && (first - finished >= rowsPerEpilogue || first == product.rows.end))
      (*product.epilogue)({std::exchange(finished, first), first}, product.columns);
  }
}

void streamPanel(InstructionSet isa, const MicroGemm& product) {
  (product.isPaired ? streamWith<PairedTerms> : streamWith<FloatTerms>)(isa, product);
  if (product.epilogue) (*product.epilogue)(product.rows, product.columns);
}

}  // namespace lazuli::runtime
