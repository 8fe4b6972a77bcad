#include <atomic>

#include "runtime/winograd.h"
#include "runtime/winograd_transforms.h"

namespace lazuli::runtime {

WinogradConvolution::WinogradConvolution(const Correlation& sizes, int tile)
    : WinogradTiles(sizes, tile) {
  // Each block reads the whole filter. Small blocks stay nearer the core, which pays if all but a
  // few of them find the filter in a cache.
  constexpr int64_t kSmallBlock = 4 * kTileRows, kCachedFloats = 3 << 20;
  bool isReused = tiles_ >= 8 * kSmallBlock && filterFloats() <= kCachedFloats;
  divide(isReused ? kSmallBlock : 4 * kSmallBlock, /*separately=*/true);
}

int64_t WinogradConvolution::teamFloats() const {
  return floatsOf(blockTiles_, sizes_.filter.inputs) + floatsOf(blockTiles_, sizes_.filter.outputs);
}

void WinogradConvolution::pack(const float* plain, float* packed) const {
  const Filter& filter = sizes_.filter;
  Points to = inPanels(packed, filter.inputs, filter.outputs);
  filter.forEachBlock([&](int64_t panel, Span inputs) {
    constexpr int64_t kTapStride = Filter::kInputsAtOnce * kPanel;
    std::array<float, 9 * kTapStride> block;
    filter.forEachWeight(panel, inputs, Filter::kInputsAtOnce,
                         [&](int64_t from, int64_t at) { block[at] = plain[from]; });
    withTile(tile_, [&]<int M, typename V>() {
      for (int64_t row = 0; row < inputs.size(); ++row)
        for (int64_t i = 0; i < columnsOf(panel, filter.outputs).size(); i += kLanes<V>)
          bothWays<V, 3, M + 2, Transforms<M, V>::filter>(
              [&](size_t tap) { return load<V>(&block[tap * kTapStride + row * kPanel + i]); },
              to.writer(inputs.begin + row, panel * kPanel + i));
    });
  });
}

bool WinogradConvolution::transformOutput(const Points& from, Span tiles, int64_t first,
                                          const Correlation::Operands& operands) const {
  const Images& out = sizes_.output;
  const float* bias = operands.bias ? operands.bias : zeros_.data();
  bool isFinite = true;
  withTile(tile_, [&]<int M, typename V>() {
    constexpr int64_t kPixelsPerEpilogue = 16;
    FiniteCheck<V> check;
    for (int64_t tile = tiles.begin, waiting = 0; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      const int64_t height = std::min<int64_t>(M, out.height - y),
                    width = std::min<int64_t>(M, out.width - x), corner = out.pixel(image, y, x),
                    right = out.channels, below = out.width * out.channels;
      for (int64_t channel = 0; channel < out.channels; channel += kLanes<V>) {
        float* to = operands.output + corner * out.channels + channel;
        V added = load<V>(bias + channel), sum = {};
        bothWays<V, M + 2, M, Transforms<M, V>::output>(
            from.reader<V>(tile - first, channel), [&](size_t i, V value) {
              sum += value;
              if (int64_t(i / M) < height && int64_t(i % M) < width)
                store(to + i / M * below + i % M * right, value + added);
            });
        check(sum);
      }
      waiting += width;
      if (x + width < out.width && tile + 1 < tiles.end && waiting < kPixelsPerEpilogue) continue;
      for (int64_t row = 0, end = corner + width; row < height; ++row, end += out.width)
        operands.epilogue({end - waiting, end}, {0, out.channels});
      waiting = 0;
    }
    isFinite = check.passed();
  });
  return isFinite;
}

bool WinogradConvolution::run(const Correlation::Operands& operands, std::byte* scratch) const {
  const int64_t inputs = sizes_.filter.inputs, outputs = sizes_.filter.outputs;
  Points filter = inPanels(operands.filter, inputs, outputs);
  bool streamsFilter = filterFloats() > privateCacheBytes() / 4;
  std::atomic<bool> isFinite = true;
  int64_t blocks = piecesOf(tiles_, blockTiles_ * teams_) * teams_;
  takeTurns(teams_, blocks, [&](int team, int64_t number) {
    Span block = Span{0, tiles_}.share(number, blocks);
    bool isFirst = number % (blocks / teams_) == 0;
    float* own = reinterpret_cast<float*>(scratch) + team * teamFloats();
    Points left{own, pointStride(blockTiles_, inputs), kPanel, inputs},
        products = inPanels(own + floatsOf(blockTiles_, inputs), blockTiles_, outputs);
    together(block, [&](Span tiles) { transformInput(operands.input, tiles, block.begin, left); });
    together({0, points_}, [&](Span points) {
      std::array<const float*, kMostBlockTiles> rows;
      for (int64_t point = points.begin; point < points.end; ++point) {
        for (int64_t i = 0; i < block.size(); ++i) rows[i] = left.at(point, i, 0);
        for (int64_t column = 0; column < outputs; column += kPanel) {
          const float* panel = filter.at(point, 0, column);
          multiply({rows.data(),
                    1,
                    inputs,
                    1,
                    panel,
                    {0, block.size()},
                    {0, std::min(kPanel, outputs - column)},
                    {products.at(point, 0, column), kPanel, 1}},
                   isFirst || streamsFilter ? Upcoming{panel + inputs * kPanel, inputs * kPanel}
                                            : Upcoming());
        }
      }
    });
    together(block, [&](Span tiles) {
      if (!transformOutput(products, tiles, block.begin, operands)) isFinite = false;
    });
  });
  return isFinite;
}

}  // namespace lazuli::runtime
