#include <algorithm>

#include "runtime/conv/winograd.h"
#include "runtime/conv/winograd_transforms.h"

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

/// The outputs among the first `height` by `width` of a tile whose window is all zero. Nothing if
/// another window has no value of at least `least`.
template <int M, typename V>
std::optional<uint16_t> blankWindows(const std::array<const float*, (M + 2) * (M + 2)>& pixels,
                                     int64_t channels, int64_t height, int64_t width,
                                     Magnitude least) {
  constexpr int kSide = M + 2;
  // Each window holds one of the central pixels, and one vector of it mostly settles the matter.
  auto isStrong = [&](int64_t y, int64_t x) {
    for (int64_t channel = 0; channel < channels; channel += kLanes<V>)
      if (greatestOf<V>(pixels[y * kSide + x] + channel, kLanes<V>) >= least) return true;
    return false;
  };
  const int64_t top = M / 2, bottom = std::max(top, height - 1), right = std::max(top, width - 1);
  if (isStrong(top, top) &&
      (M == 2 || (isStrong(top, right) && isStrong(bottom, top) && isStrong(bottom, right))))
    return 0;

  std::array<Magnitude, kSide * kSide> magnitudes;
  for (size_t i = 0; i < pixels.size(); ++i) magnitudes[i] = greatestOf<V>(pixels[i], channels);
  uint16_t blanks = 0;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x) {
      Magnitude window = 0;
      for (int tap = 0; tap < 9; ++tap)
        window = std::max(window, magnitudes[(y + tap / 3) * kSide + x + tap % 3]);
      if (window == 0)
        blanks |= 1U << (y * M + x);
      else if (window < least)
        return {};
    }
  }
  return blanks;
}

}  // namespace

int chooseWinogradTile(const Machine& machine, const Correlation& sizes, bool isFilterPrepared) {
  constexpr std::array<int64_t, 2> kOnes{1, 1};
  constexpr int64_t kFewestMultiplications = 1 << 24;
  const Filter& filter = sizes.filter;
  if (filter.height != 3 || filter.width != 3 || sizes.strides != kOnes ||
      sizes.dilations != kOnes || filter.inputs % 16 || filter.outputs % 16 ||
      sizes.multiplications() < kFewestMultiplications)
    return 0;

  // In cycles of one core, which does two vectors of multiplications in each, or fetches one
  // weight.
  auto cycles = [&](int tile) {
    constexpr double kPerTransformedVector = 5, kNotOverlapped = 0.3, kPerPackedWeight = 1;
    const Images& out = sizes.output;
    auto points = double(tile ? (tile + 2) * (tile + 2) : 9), lanes = double(machine.lanes());
    auto tiles =
        double(tile ? out.batch * divideCeil(out.height, tile) * divideCeil(out.width, tile)
                    : out.pixels());
    double weights = points * double(filter.inputs * filter.outputs),
           arithmetic = tiles * weights / (2 * lanes),
           vectors = tile ? tiles * points * double(filter.inputs + filter.outputs) / lanes : 0;
    return std::max(arithmetic, weights) + kNotOverlapped * std::min(arithmetic, weights) +
           kPerTransformedVector * vectors + (isFilterPrepared ? 0 : kPerPackedWeight * weights);
  };
  return std::ranges::min({0, 2, 4}, {}, cycles);
}

WinogradTiles::WinogradTiles(const Machine& machine, const Correlation& sizes, int tile)
    : machine_(machine),
      sizes_(sizes),
      tile_(tile),
      points_((tile + 2) * (tile + 2)),
      down_(divideCeil(sizes.output.height, tile)),
      across_(divideCeil(sizes.output.width, tile)),
      tiles_(sizes.output.batch * down_ * across_),
      zeros_(std::max(sizes.filter.inputs, sizes.filter.outputs)) {}

void WinogradTiles::divide(int64_t blockTiles, bool separately) {
  int threads = threadsFor(machine_, points_, sizes_.multiplications() / 32);
  (separately && tiles_ >= threads * blockTiles ? teams_ : teamSize_) = threads;
  blockTiles_ = std::min({blockTiles, tiles_, kMostBlockTiles});
}

bool WinogradTiles::transformInput(const float* input, Span tiles, int64_t first, const Points& to,
                                   OutputMask* blanks) const {
  const Images& out = sizes_.output;
  bool suits = false;
  withTile(machine_.isa, tile_, [&]<int M, typename V>() {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      auto pixels = squareAt<M + 2>(sizes_.input, input, image, y - sizes_.padding[0],
                                    x - sizes_.padding[1], zeros_.data());
      Greatest<V> seen;
      for (int64_t channel = 0; channel < sizes_.input.channels; channel += kLanes<V>)
        bothWays<V, M + 2, M + 2, Transforms<M, V>::input>(
            [&](size_t i) { return seen(load<V>(pixels[i] + channel)); },
            to.writer(tile - first, channel));
      Magnitude greatest = seen.overall();
      if (greatest >= kInfiniteMagnitude) return;
      std::optional<OutputMask> blank =
          greatest == 0 ? 0
                        : blankWindows<M, V>(
                              pixels, sizes_.input.channels, std::min<int64_t>(M, out.height - y),
                              std::min<int64_t>(M, out.width - x), lowered(greatest, kWeakBits));
      if (!blank) return;
      blanks[tile - first] = *blank;
    }
    suits = true;
  });
  return suits;
}

void WinogradTiles::transformOutputGradient(const float* grad, Span tiles, int64_t first,
                                            const Points& to, Magnitude* greatest) const {
  withTile(machine_.isa, tile_, [&]<int M, typename V>() {
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      auto pixels = squareAt<M>(sizes_.output, grad, image, y, x, zeros_.data());
      Greatest<V> seen;
      for (int64_t channel = 0; channel < sizes_.output.channels; channel += kLanes<V>)
        bothWays<V, M, M + 2, Transforms<M, V>::outputBack>(
            [&](size_t i) { return seen(load<V>(pixels[i] + channel)); },
            to.writer(tile - first, channel));
      greatest[tile] = seen.overall();
    }
  });
}

}  // namespace lazuli::runtime
