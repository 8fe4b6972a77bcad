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
  bool isSmall = floatsOf(sizes.filter.inputs, sizes.filter.outputs) < machine_.privateCacheBytes;
  divide(isSmall ? 64 : kMostBlockTiles, isSmall);
}

int64_t WinogradFilterGradient::teamFloats() const {
  const Filter& filter = sizes_.filter;
  return floatsOf(filter.inputs, filter.outputs) + floatsOf(blockTiles_, filter.inputs) +
         floatsOf(blockTiles_, filter.outputs);
}

bool WinogradFilterGradient::transformFilter(float* scratch, float* plain) const {
  const Filter& filter = sizes_.filter;
  Points sums = inPanels(scratch, filter.inputs, filter.outputs);
  std::atomic<bool> isFinite = true;
  filter.forEachBlock(machine_, [&](int64_t panel, Span inputs) {
    constexpr int64_t kTapStride = Filter::kInputsAtOnce * kPanel;
    std::array<float, 9 * kTapStride> block = {};
    withTile(machine_.isa, tile_, [&]<int M, typename V>() {
      FiniteCheck<V> check;
      for (Points team = sums; team.data < scratch + teams_ * teamFloats();
           team.data += teamFloats())
        for (int64_t row = 0; row < inputs.size(); ++row)
          for (int64_t i = 0; i < columnsOf(panel, filter.outputs).size(); i += kLanes<V>)
            bothWays<V, M + 2, 3, Transforms<M, V>::filterBack>(
                team.reader<V>(inputs.begin + row, panel * kPanel + i), [&](size_t tap, V value) {
                  float* total = &block[tap * kTapStride + row * kPanel + i];
                  check(value);
                  store(total, load<V>(total) + value);
                });
      if (!check.passed()) isFinite = false;
    });
    filter.forEachWeight(panel, inputs, Filter::kInputsAtOnce,
                         [&](int64_t to, int64_t at) { plain[to] = block[at]; });
  });
  return isFinite;
}

bool WinogradFilterGradient::run(const float* input, const float* grad, float* filter,
                                 std::byte* scratch) const {
  const int64_t inputs = sizes_.filter.inputs, outputs = sizes_.filter.outputs;
  if (areWhole(machine_.isa, input, sizes_.input.pixels() * inputs) &&
      areWhole(machine_.isa, grad, sizes_.output.pixels() * outputs))
    return false;
  std::atomic<bool> suits = true;
  std::vector<Magnitude> greatestGrads(tiles_);
  auto addBlock = [&](int64_t team, Span block, bool isFirst) {
    Points sums =
               inPanels(reinterpret_cast<float*>(scratch) + team * teamFloats(), inputs, outputs),
           left = inPanels(sums.data + floatsOf(inputs, outputs), blockTiles_, inputs),
           right = inPanels(left.data + floatsOf(blockTiles_, inputs), blockTiles_, outputs);
    together(block, [&](Span tiles) {
      std::array<OutputMask, kMostBlockTiles> blanks = {};
      if (!transformInput(input, tiles, block.begin, left, blanks.data()) ||
          std::ranges::max(blanks) != 0)
        suits = false;
      transformOutputGradient(grad, tiles, block.begin, right, greatestGrads.data());
    });
    if (!suits) return;
    together({0, points_}, [&](Span points) {
      std::array<const float*, kMostBlockTiles> rows;
      for (int64_t point = points.begin; point < points.end; ++point) {
        for (int64_t i = 0, count = divideCeil(inputs, kMostBlockTiles); i < count; ++i) {
          Span channels = Span{0, inputs}.share(i, count);
          for (int64_t j = 0; j < channels.size(); ++j)
            rows[j] = left.at(point, 0, channels.begin + j);
          for (int64_t column = 0; column < outputs; column += kPanel) {
            const float* panel = right.at(point, 0, column);
            Matrix result{sums.at(point, 0, column), kPanel, 1};
            multiply(machine_.isa,
                     {rows.data(),
                      1,
                      block.size(),
                      kPanel,
                      panel,
                      channels,
                      {0, std::min(kPanel, outputs - column)},
                      result,
                      isFirst ? Matrix() : result},
                     {panel + right.panelStride, block.size() * kPanel});
          }
        }
      }
    });
  };
  // Fixed shares, so that the sums round in the same way in every run.
  parallelForStealing(machine_, teams_, teams_, [&](int, int64_t team) {
    Span own = Span{0, tiles_}.share(team, teams_);
    for (int64_t i = 0, count = divideCeil(own.size(), blockTiles_); suits && i < count; ++i)
      addBlock(team, own.share(i, count), i == 0);
  });
  return suits && !hasOutliers(greatestGrads) &&
         transformFilter(reinterpret_cast<float*>(scratch), filter);
}

}  // namespace lazuli::runtime
