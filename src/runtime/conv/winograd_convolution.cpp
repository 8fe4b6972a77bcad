#include <atomic>

#include "runtime/conv/winograd.h"
#include "runtime/conv/winograd_transforms.h"

namespace lazuli::runtime {
namespace {

void raiseTo(std::atomic<Magnitude>& shared, Magnitude least) {
  Magnitude seen = shared;
  while (seen < least && !shared.compare_exchange_weak(seen, least)) {
  }
}

}  // namespace

WinogradConvolution::WinogradConvolution(const Machine& machine, const Correlation& sizes, int tile)
    : WinogradTiles(machine, sizes, tile) {
  // Each block reads the whole filter. Small blocks stay nearer the core, which pays if all but a
  // few of them find the filter in a cache.
  constexpr int64_t kSmallBlock = 4 * kTileRows, kCachedFloats = 3 << 20;
  bool isReused = tiles_ >= 8 * kSmallBlock && filterFloats() <= kCachedFloats;
  divide(isReused ? kSmallBlock : 4 * kSmallBlock, /*separately=*/true);
}

int64_t WinogradConvolution::teamFloats() const {
  return floatsOf(blockTiles_, sizes_.filter.inputs) + floatsOf(blockTiles_, sizes_.filter.outputs);
}

/// Whole weights may be counting. A tap that is far weaker than another would take on its error.
bool WinogradConvolution::suitsOutput(const float* plain, int64_t output,
                                      Magnitude greatest) const {
  if (greatest == 0) return true;
  const Filter& filter = sizes_.filter;
  auto anyInTap = [&](int tap, const auto& holds) {
    const float* first = plain + filter.offset + output * filter.strides[0] +
                         tap / 3 * filter.strides[2] + tap % 3 * filter.strides[3];
    for (int64_t input = 0; input < filter.inputs; ++input)
      if (holds(first[input * filter.strides[1]])) return true;
    return false;
  };
  bool hasFraction = false;
  for (int tap = 0; tap < 9; ++tap) {
    if (!anyInTap(tap, [&](float x) { return magnitudeOf(x) >= lowered(greatest, kWeakBits); }))
      return false;
    hasFraction = hasFraction || anyInTap(tap, [](float x) { return !isWhole(x); });
  }
  return hasFraction;
}

void WinogradConvolution::pack(const float* plain, float* packed) const {
  const Filter& filter = sizes_.filter;
  Points to = inPanels(packed, filter.inputs, filter.outputs);
  std::vector<std::atomic<Magnitude>> greatest(filter.outputs);
  filter.forEachBlock(machine_, [&](int64_t panel, Span inputs) {
    constexpr int64_t kTapStride = Filter::kInputsAtOnce * kPanel;
    std::array<float, 9 * kTapStride> block;
    filter.forEachWeight(panel, inputs, Filter::kInputsAtOnce,
                         [&](int64_t from, int64_t at) { block[at] = plain[from]; });
    withTile(machine_.isa, tile_, [&]<int M, typename V>() {
      for (int64_t i = 0; i < columnsOf(panel, filter.outputs).size(); i += kLanes<V>) {
        Greatest<V> seen;
        for (int64_t row = 0; row < inputs.size(); ++row)
          bothWays<V, 3, M + 2, Transforms<M, V>::filter>(
              [&](size_t tap) {
                return seen(load<V>(&block[tap * kTapStride + row * kPanel + i]));
              },
              to.writer(inputs.begin + row, panel * kPanel + i));
        for (int lane = 0; lane < kLanes<V>; ++lane)
          raiseTo(greatest[panel * kPanel + i + lane], seen.inLane(lane));
      }
    });
  });
  bool suits = true;
  for (int64_t output = 0; suits && output < filter.outputs; ++output)
    suits = suitsOutput(plain, output, greatest[output]);
  packed[verdictOffset()] = suits ? 1 : 0;
}

bool WinogradConvolution::transformOutput(const Points& from, Span tiles, int64_t first,
                                          const OutputMask* blanks,
                                          const Correlation::Operands& operands) const {
  const Images& out = sizes_.output;
  const float* bias = operands.bias ? operands.bias : zeros_.data();
  bool isFinite = true;
  withTile(machine_.isa, tile_, [&]<int M, typename V>() {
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
      for (unsigned rest = blanks[tile - first]; rest; rest &= rest - 1) {
        int i = std::countr_zero(rest);
        std::copy_n(bias, out.channels,
                    operands.output + corner * out.channels + i / M * below + i % M * right);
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
  if (operands.filter[verdictOffset()] == 0 ||
      areWhole(machine_.isa, operands.input, sizes_.input.pixels() * inputs))
    return false;
  Points filter = inPanels(operands.filter, inputs, outputs);
  bool streamsFilter = filterFloats() > machine_.privateCacheBytes / 4;
  std::atomic<bool> suits = true;
  int64_t blocks = divideCeil(tiles_, blockTiles_ * teams_) * teams_;
  parallelForStealing(machine_, teams_, blocks, [&](int team, int64_t number) {
    if (!suits) return;
    Span block = Span{0, tiles_}.share(number, blocks);
    bool isFirst = number % (blocks / teams_) == 0;
    float* own = reinterpret_cast<float*>(scratch) + team * teamFloats();
    Points left{own, pointStride(blockTiles_, inputs), kPanel, inputs},
        products = inPanels(own + floatsOf(blockTiles_, inputs), blockTiles_, outputs);
    std::array<OutputMask, kMostBlockTiles> blanks;
    together(block, [&](Span tiles) {
      if (!transformInput(operands.input, tiles, block.begin, left, blanks.data())) suits = false;
    });
    if (!suits) return;
    together({0, points_}, [&](Span points) {
      std::array<const float*, kMostBlockTiles> rows;
      for (int64_t point = points.begin; point < points.end; ++point) {
        for (int64_t i = 0; i < block.size(); ++i) rows[i] = left.at(point, i, 0);
        for (int64_t column = 0; column < outputs; column += kPanel) {
          const float* panel = filter.at(point, 0, column);
          multiply(machine_.isa,
                   {rows.data(),
                    1,
                    inputs,
                    1,
                    panel,
                    {0, block.size()},
                    {0, std::min(kPanel, outputs - column)},
                    {products.at(point, 0, column), kPanel, 1}},
                   isFirst || streamsFilter
                       ? PrefetchRange{panel + inputs * kPanel, inputs * kPanel}
                       : PrefetchRange());
        }
      }
    });
    together(block, [&](Span tiles) {
      if (!transformOutput(products, tiles, block.begin, blanks.data(), operands)) suits = false;
    });
  });
  return suits;
}

}  // namespace lazuli::runtime
