#include <atomic>

#include "runtime/conv/winograd.h"

namespace lazuli::runtime {

WinogradConvolution::WinogradConvolution(const Machine& machine, const Correlation& sizes, int tile)
    : WinogradTiles(machine, sizes, tile) {
  // Each block reads the whole filter. Small blocks stay nearer the core, which pays if all but a
  // few of them find the filter in a cache.
  constexpr int64_t kSmallBlock = 4 * kTileRows, kCachedFloats = 3 << 20;
  bool isReused = tiles_ >= 8 * kSmallBlock &&
                  floatsOf(sizes.filter.inputs, sizes.filter.outputs) <= kCachedFloats;
  divide(isReused ? kSmallBlock : 4 * kSmallBlock, /*separately=*/true);
  const int64_t tiles = divideCeil(tiles_, blocks()), panels = panelsOf(filter_.outputs);
  for (int64_t parts = 2; parts <= tiles / (kTileRows / 2); ++parts)
    if (runtime::busyShare(points_ * panels * rowParts_, teamSize_) < kBusyEnough)
      rowParts_ = parts;
  busyShare_ = shareOfTeam(tiles, points_ * panels * rowParts_, tiles * panels);
}

int64_t WinogradConvolution::pointStride() const {
  return Points::strideFor(blockTiles_, std::max(sizes_.filter.inputs, sizes_.filter.outputs));
}

/// A thread that takes the points in order puts the products of each over the inputs of the last.
int64_t WinogradConvolution::firstInputPoint() const { return teamSize_ == 1 ? 1 : points_; }

void WinogradConvolution::pack(const float* plain, float* packed) const {
  const Points all = Points::inPanels(packed, filter_.inputs, filter_.outputs);
  FilterTransform transform(machine_.isa, filter_, tile_, plain);
  forEachBlock(machine_, filter_, [&](FilterBlock& block) {
    transform.apply(block, all.from(block.inputs().begin, block.outputs().begin));
  });
  packed[verdictOffset()] = transform.suits() ? 1 : 0;
}

void WinogradConvolution::multiplyItems(Span items, int64_t tiles, const Points& left,
                                        const Points& filter, const Points& products,
                                        bool fetchesFilter, const PrefetchRange& besides) const {
  const int64_t inputs = filter_.inputs, panels = panelsOf(filter_.outputs);
  std::array<const float*, kMostBlockTiles> rows;
  for (int64_t item = items.begin; item < items.end; ++item) {
    const int64_t point = item / rowParts_ / panels;
    const Span columns = columnsOf(item / rowParts_ % panels, filter_.outputs),
               some = Span{0, tiles}.share(item % rowParts_, rowParts_);
    if (some.size() == 0) continue;
    for (int64_t i = 0; i < some.size(); ++i) rows[i] = left.at(point, some.begin + i, 0);
    const float* panel = filter.at(point, 0, columns.begin);
    multiply(
        machine_.isa,
        {rows.data(),
         1,
         inputs,
         1,
         panel,
         some,
         {0, columns.size()},
         {products.at(point, 0, columns.begin), kPanel, 1}},
        fetchesFilter ? PrefetchRange{panel + inputs * kPanel, inputs * kPanel} : PrefetchRange(),
        besides.share(item, points_ * panels * rowParts_));
  }
}

bool WinogradConvolution::run(const Correlation::Operands& operands, std::byte* scratch) const {
  const int64_t inputs = sizes_.filter.inputs, outputs = sizes_.filter.outputs,
                panels = panelsOf(outputs);
  if (operands.filter[verdictOffset()] == 0 ||
      areWhole(machine_.isa, operands.input, sizes_.input.pixels() * inputs))
    return false;
  const Points filter = Points::inPanels(operands.filter, inputs, outputs);
  const bool fetchesFilter = floatsOf(inputs, outputs) > machine_.privateCacheBytes / 4;
  std::atomic<bool> suits = true;
  const int64_t blocks = this->blocks();
  parallelForStealing(machine_, teams_, blocks, [&](int team, int64_t number) {
    if (!suits) return;
    const Span block = Span{0, tiles_}.share(number, blocks);
    const bool isFirst = number % (blocks / teams_) == 0;
    float* own = reinterpret_cast<float*>(scratch) + team * teamFloats();
    const Points left{own + firstInputPoint() * pointStride(), pointStride(), kPanel, inputs},
        products{own, pointStride(), blockTiles_ * kPanel, kPanel};
    std::array<OutputMask, kMostBlockTiles> blanks;
    together(block, [&](Span tiles) {
      if (!transformInput(operands.input, tiles, block.begin, left, blanks.data())) suits = false;
    });
    if (!suits) return;
    // The transforms would wait for memory, which is idle during the products.
    const PrefetchRange nextInput =
        teamSize_ == 1 && number + 1 < blocks
            ? linesOf(sizes_.input, operands.input, Span{0, tiles_}.share(number + 1, blocks),
                      2 - sizes_.padding[0])
            : PrefetchRange();
    together({0, points_ * panels * rowParts_}, [&](Span items) {
      multiplyItems(items, block.size(), left, filter, products, isFirst || fetchesFilter,
                    nextInput);
    });
    // Few tiles are shared out by panels too.
    const int64_t strips = block.size() < 4 * teamSize_ ? panels : 1;
    together({0, block.size() * strips}, [&](Span items) {
      for (int64_t strip = items.begin / block.size(); strip * block.size() < items.end; ++strip) {
        const int64_t shift = block.begin - strip * block.size();
        const Span tiles{std::max(items.begin + shift, block.begin),
                         std::min(items.end + shift, block.end)},
            channels = strips > 1 ? columnsOf(strip, outputs) : Span{0, outputs};
        if (!transformOutput(products.from(0, channels.begin), tiles, block.begin, channels,
                             blanks.data(), operands))
          suits = false;
      }
    });
  });
  return suits;
}

}  // namespace lazuli::runtime
