#include <algorithm>

#include "runtime/winograd.h"
#include "runtime/winograd_transforms.h"
#include "support/switches.h"

namespace lazuli::runtime {
namespace {

/// The pixels of a square of an image, with `zeros` for those outside it.
template <int Side>
std::array<const float*, Side * Side> squareAt(const Images& images, const float* data,
                                               int64_t image, int64_t top, int64_t left,
                                               const float* zeros) {
  std::array<const float*, Side * Side> pixels;
  for (int y = 0; y < Side; ++y)
    for (int x = 0; x < Side; ++x)
      pixels[y * Side + x] = images.contains(top + y, left + x)
                                 ? data + images.pixel(image, top + y, left + x) * images.channels
                                 : zeros;
  return pixels;
}

}  // namespace

int chooseWinogradTile(const Correlation& sizes, bool isFilterPrepared) {
  constexpr std::array<int64_t, 2> kOnes{1, 1};
  constexpr int64_t kFewestMultiplications = 1 << 24;
  const Filter& filter = sizes.filter;
  if (isSwitchedOn("LAZULI_EXACT") || filter.height != 3 || filter.width != 3 ||
      sizes.strides != kOnes || sizes.dilations != kOnes || filter.inputs % 16 ||
      filter.outputs % 16 || sizes.multiplications() < kFewestMultiplications)
    return 0;

  // In cycles of one core, which does two vectors of multiplications in each, or fetches one
  // weight.
  auto cycles = [&](int tile) {
    constexpr double kPerTransformedVector = 5, kNotOverlapped = 0.3, kPerPackedWeight = 1;
    const Images& out = sizes.output;
    auto points = double(tile ? (tile + 2) * (tile + 2) : 9), lanes = double(floatLanes());
    auto tiles = double(tile ? out.batch * piecesOf(out.height, tile) * piecesOf(out.width, tile)
                             : out.pixels());
    double weights = points * double(filter.inputs * filter.outputs),
           arithmetic = tiles * weights / (2 * lanes),
           vectors = tile ? tiles * points * double(filter.inputs + filter.outputs) / lanes : 0;
    return std::max(arithmetic, weights) + kNotOverlapped * std::min(arithmetic, weights) +
           kPerTransformedVector * vectors + (isFilterPrepared ? 0 : kPerPackedWeight * weights);
  };
  return std::ranges::min({0, 2, 4}, {}, cycles);
}

WinogradTiles::WinogradTiles(const Correlation& sizes, int tile)
    : sizes_(sizes),
      tile_(tile),
      points_((tile + 2) * (tile + 2)),
      down_(piecesOf(sizes.output.height, tile)),
      across_(piecesOf(sizes.output.width, tile)),
      tiles_(sizes.output.batch * down_ * across_),
      zeros_(std::max(sizes.filter.inputs, sizes.filter.outputs)) {}

void WinogradTiles::divide(int64_t blockTiles, bool separately) {
  int threads = threadsFor(points_, sizes_.multiplications() / 32);
  (separately && tiles_ >= threads * blockTiles ? teams_ : teamSize_) = threads;
  blockTiles_ = std::min({blockTiles, tiles_, kMostBlockTiles});
}

void WinogradTiles::transformInput(const float* input, Span tiles, int64_t first,
                                   const Points& to) const {
  withTile(tile_, [&]<int M, typename V>() {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      auto pixels = squareAt<M + 2>(sizes_.input, input, image, y - sizes_.padding[0],
                                    x - sizes_.padding[1], zeros_.data());
      for (int64_t channel = 0; channel < sizes_.input.channels; channel += kLanes<V>)
        bothWays<V, M + 2, M + 2, Transforms<M, V>::input>(
            [&](size_t i) { return load<V>(pixels[i] + channel); },
            to.writer(tile - first, channel));
    }
  });
}

void WinogradTiles::transformOutputGradient(const float* grad, Span tiles, int64_t first,
                                            const Points& to) const {
  withTile(tile_, [&]<int M, typename V>() {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      auto pixels = squareAt<M>(sizes_.output, grad, image, y, x, zeros_.data());
      for (int64_t channel = 0; channel < sizes_.output.channels; channel += kLanes<V>)
        bothWays<V, M, M + 2, Transforms<M, V>::outputBack>(
            [&](size_t i) { return load<V>(pixels[i] + channel); },
            to.writer(tile - first, channel));
    }
  });
}

}  // namespace lazuli::runtime
