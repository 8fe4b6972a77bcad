#include <algorithm>

#include "runtime/conv/winograd.h"

namespace lazuli::runtime {

WinogradChoice chooseWinograd(const Machine& machine, const Correlation& sizes,
                              bool isFilterPrepared) {
  constexpr std::array<int64_t, 2> kOnes{1, 1};
  constexpr int64_t kFewestMultiplications = 1 << 24;
  const Filter& filter = sizes.filter;
  if (filter.height != 3 || filter.width != 3 || sizes.strides != kOnes ||
      sizes.dilations != kOnes || filter.inputs % 16 || filter.outputs % 16 ||
      sizes.multiplications() < kFewestMultiplications)
    return {};
  const Images& out = sizes.output;
  auto tilesOf = [&](int tile) {
    return tile ? out.batch * divideCeil(out.height, tile) * divideCeil(out.width, tile)
                : out.pixels();
  };

  // Threads share out a streamed filter by panels, and the products of a panel stay in the cache.
  constexpr int64_t kFewestStreamed = 4, kMostStreamed = 64, kPointsOfLargeTile = 36;
  if (!isFilterPrepared && tilesOf(4) >= kFewestStreamed && tilesOf(4) <= kMostStreamed &&
      kPointsOfLargeTile * filter.inputs * filter.outputs > machine.privateCacheBytes &&
      balancesWell(machine, panelsOf(filter.outputs)))
    return {4, /*streamsFilter=*/true};

  // In cycles of one core, which does two vectors of multiplications in each, or fetches one
  // weight.
  auto cycles = [&](WinogradChoice choice) {
    constexpr double kPerTransformedVector = 5, kNotOverlapped = 0.3, kPerPackedWeight = 1;
    const int tile = choice.tile;
    auto points = double(tile ? (tile + 2) * (tile + 2) : 9), lanes = double(machine.lanes());
    auto tiles = double(tilesOf(tile));
    double weights = points * double(filter.inputs * filter.outputs),
           arithmetic = tiles * weights / (2 * lanes),
           vectors = tile ? tiles * points * double(filter.inputs + filter.outputs) / lanes : 0;
    return std::max(arithmetic, weights) + kNotOverlapped * std::min(arithmetic, weights) +
           kPerTransformedVector * vectors + (isFilterPrepared ? 0 : kPerPackedWeight * weights);
  };
  return std::ranges::min({WinogradChoice{0}, {2}, {4}}, {}, cycles);
}

}  // namespace lazuli::runtime
