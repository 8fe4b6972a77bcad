#include <atomic>

#include "runtime/conv/winograd.h"
#include "runtime/conv/winograd_transforms.h"

namespace lazuli::runtime {
namespace {

/// Whether a few tiles tower over the rest. Their error would drown the weights that they miss.
bool hasOutliers(const std::vector<Magnitude>& tiles) {
  constexpr int kToweringBits = 12, kFew = 16;
  Magnitude least = lowered(std::ranges::max(tiles), kToweringBits);
  int64_t high = std::ranges::count_if(tiles, [&](Magnitude tile) { return tile >= least; });
  return high * kFew < std::ssize(tiles) - std::ranges::count(tiles, 0);
}

}  // namespace

WinogradFilterGradient::WinogradFilterGradient(const Machine& machine, const Correlation& sizes,
                                               int tile)
    : WinogradTiles(machine, sizes, tile) {
  // Each team has sums of its own, which is only worth it while they are small.
  const bool isSmall = floatsOf(filter_.inputs, filter_.outputs) < machine_.privateCacheBytes;
  streamsFilter_ = !isSmall && tiles_ <= kMostBlockTiles;
  divide(isSmall ? 64 : kMostBlockTiles, isSmall);
  const int64_t panels = panelsOf(filter_.outputs);
  slices_ = divideCeil(filter_.inputs, kMostBlockTiles);
  while (runtime::busyShare(points_ * slices_ * panels, teamSize_) < kBusyEnough &&
         filter_.inputs / (slices_ + 1) >= kTileRows)
    ++slices_;
  if (streamsFilter_ &&
      !balancesWell(machine_, panels * divideCeil(filter_.inputs, inputsInPiece_)))
    inputsInPiece_ = FilterBlock::kMostInputs;
  const int64_t products = streamsFilter_ ? panels * divideCeil(filter_.inputs, inputsInPiece_)
                                          : points_ * slices_ * panels;
  busyShare_ = shareOfTeam(blockTiles_, products, blockTiles_);
}

int64_t WinogradFilterGradient::blockFloats() const {
  return floatsOf(blockTiles_, filter_.inputs) + floatsOf(blockTiles_, filter_.outputs);
}

int64_t WinogradFilterGradient::sumFloats() const {
  return streamsFilter_ ? floatsOf(inputsInPiece_, kPanel)
                        : floatsOf(filter_.inputs, filter_.outputs);
}

size_t WinogradFilterGradient::scratchBytes() const {
  return (teams_ * blockFloats() + (streamsFilter_ ? teamSize_ : teams_) * sumFloats()) *
         sizeof(float);
}

WinogradFilterGradient::Block WinogradFilterGradient::blockAt(float* data, int64_t tiles) const {
  return {
      Points::inPanels(data, blockTiles_, filter_.inputs),
      Points::inPanels(data + floatsOf(blockTiles_, filter_.inputs), blockTiles_, filter_.outputs),
      tiles};
}

void WinogradFilterGradient::multiplyPoint(const Block& block, int64_t point, Span inputs,
                                           int64_t panel, const Matrix& sums,
                                           bool accumulates) const {
  std::array<const float*, kMostBlockTiles> rows;
  for (int64_t i = 0; i < inputs.size(); ++i) rows[i] = block.left.at(point, 0, inputs.begin + i);
  // A row of the left operand has one number in each cache line, so that is fetched ahead.
  const PrefetchRange nextPoint{block.left.at(point + 1, 0, inputs.begin / kPanel * kPanel),
                                panelsOf(inputs.size()) * block.tiles * kPanel};
  multiply(machine_.isa,
           {rows.data(),
            1,
            block.tiles,
            kPanel,
            block.right.at(point, 0, panel * kPanel),
            {0, inputs.size()},
            {0, columnsOf(panel, filter_.outputs).size()},
            sums,
            accumulates ? sums : Matrix()},
           streamsFilter_ ? nextPoint : nextPoint.share(panel, panelsOf(filter_.outputs)));
}

bool WinogradFilterGradient::transformBack(const Points& sums, int count,
                                           FilterBlock& block) const {
  bool isFinite = true;
  withTile(machine_.isa, tile_, [&]<int M, typename V>() {
    std::array<float*, 9> taps;
    for (int tap = 0; tap < 9; ++tap) taps[tap] = block.tap(tap).data;
    const int64_t down = block.tap(0).down, rows = block.inputs().size(),
                  columns = block.outputs().size();
    FiniteCheck<V> check;
    Points part = sums;
    for (int number = 0; number < count; ++number, part.data += sumFloats())
      for (int64_t row = 0; row < rows; ++row)
        for (int64_t i = 0; i < columns; i += kLanes<V>) {
          V all = {};
          bothWays<V, M + 2, 3, Transforms<M, V>::filterBack>(
              part.reader<V>(row, i), [&](size_t tap, V value) {
                float* total = taps[tap] + row * down + i;
                all += value;
                store(total, number ? load<V>(total) + value : value);
              });
          check(all);
        }
    isFinite = check.passed();
  });
  return isFinite;
}

bool WinogradFilterGradient::sumByPieces(const Block& all, float* filter, float* scratch) const {
  const int64_t pieces = divideCeil(filter_.inputs, inputsInPiece_);
  std::atomic<bool> isFinite = true;
  parallelForStealing(
      machine_, teamSize_, panelsOf(filter_.outputs) * pieces, [&](int thread, int64_t item) {
        const int64_t panel = item / pieces, first = item % pieces * inputsInPiece_;
        const Span inputs{first, std::min(first + inputsInPiece_, filter_.inputs)};
        const Points sums =
            Points::inPanels(scratch + thread * sumFloats(), inputsInPiece_, kPanel);
        for (int64_t point = 0; point < points_; ++point)
          multiplyPoint(all, point, inputs, panel, {sums.at(point, 0, 0), kPanel, 1}, false);
        FilterBlock block(machine_.isa, filter_);
        for (int64_t at = first; at < inputs.end; at += FilterBlock::kMostInputs) {
          block.select(columnsOf(panel, filter_.outputs), {at, at + FilterBlock::kMostInputs});
          if (!transformBack(sums.from(at - first, 0), 1, block)) isFinite = false;
          block.write(filter);
        }
      });
  return isFinite;
}

bool WinogradFilterGradient::addUpTeams(float* filter, float* scratch) const {
  std::atomic<bool> isFinite = true;
  forEachBlock(machine_, filter_, [&](FilterBlock& block) {
    const Points sums = Points::inPanels(scratch, filter_.inputs, filter_.outputs);
    if (!transformBack(sums.from(block.inputs().begin, block.outputs().begin), teams_, block))
      isFinite = false;
    block.write(filter);
  });
  return isFinite;
}

bool WinogradFilterGradient::run(const float* input, const float* grad, float* filter,
                                 std::byte* scratch) const {
  const int64_t inputs = filter_.inputs, outputs = filter_.outputs;
  if (areWhole(machine_.isa, input, sizes_.input.pixels() * inputs) &&
      areWhole(machine_.isa, grad, sizes_.output.pixels() * outputs))
    return false;
  auto* const blocks = reinterpret_cast<float*>(scratch);
  float* const allSums = blocks + teams_ * blockFloats();
  std::atomic<bool> suits = true;
  std::vector<Magnitude> greatestGrads(tiles_);
  auto transformed = [&](int64_t team, Span own) {
    const Block block = blockAt(blocks + team * blockFloats(), own.size());
    together(own, [&](Span tiles) {
      std::array<OutputMask, kMostBlockTiles> blanks = {};
      if (!transformInput(input, tiles, own.begin, block.left, blanks.data()) ||
          std::ranges::max(blanks) != 0)
        suits = false;
      transformOutputGradient(grad, tiles, own.begin, block.right, greatestGrads.data());
    });
    return block;
  };
  if (streamsFilter_) {
    const Block all = transformed(0, {0, tiles_});
    return suits && !hasOutliers(greatestGrads) && sumByPieces(all, filter, allSums);
  }

  const int64_t slices = slices_, panels = panelsOf(outputs);
  // Fixed shares, so that the sums round in the same way in every run.
  parallelForStealing(machine_, teams_, teams_, [&](int, int64_t team) {
    const Span own = Span{0, tiles_}.share(team, teams_);
    const Points sums = Points::inPanels(allSums + team * sumFloats(), inputs, outputs);
    for (int64_t i = 0, count = divideCeil(own.size(), blockTiles_); suits && i < count; ++i) {
      const Block block = transformed(team, own.share(i, count));
      if (!suits) return;
      together({0, points_ * slices * panels}, [&](Span items) {
        for (int64_t item = items.begin; item < items.end; ++item) {
          const int64_t point = item / panels / slices, panel = item % panels;
          const Span channels = Span{0, inputs}.share(item / panels % slices, slices);
          multiplyPoint(block, point, channels, panel,
                        {sums.at(point, channels.begin, panel * kPanel), kPanel, 1}, i > 0);
        }
      });
    }
  });
  return suits && !hasOutliers(greatestGrads) && addUpTeams(filter, allSums);
}

}  // namespace lazuli::runtime
