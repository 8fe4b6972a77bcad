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

WinogradTiles::WinogradTiles(const Machine& machine, const Correlation& sizes, int tile)
    : machine_(machine),
      sizes_(sizes),
      filter_(sizes.filter.plain()),
      tile_(tile),
      points_((tile + 2) * (tile + 2)),
      down_(divideCeil(sizes.output.height, tile)),
      across_(divideCeil(sizes.output.width, tile)),
      tiles_(sizes.output.batch * down_ * across_),
      zeros_(std::max(sizes.filter.inputs, sizes.filter.outputs)) {}

void WinogradTiles::divide(int64_t blockTiles, bool separately) {
  int threads = threadsFor(machine_, points_ * tiles_, sizes_.multiplications() / 32);
  (separately && tiles_ >= threads * blockTiles ? teams_ : teamSize_) = threads;
  // A large team has a large cache, and would wait for its members three times in each block.
  constexpr int64_t kTilesPerMember = 12;
  blockTiles_ =
      std::min({std::max(blockTiles, teamSize_ * kTilesPerMember), tiles_, kMostBlockTiles});
}

double WinogradTiles::shareOfTeam(int64_t inputItems, int64_t productItems,
                                  int64_t outputItems) const {
  // In the time of a multiply-add of vectors, for one point of one tile.
  constexpr double kPerTransformedChannel = 10;
  const auto inputs = double(filter_.inputs), outputs = double(filter_.outputs);
  double work = 0, time = 0;
  for (auto [part, items] : {std::pair(kPerTransformedChannel * inputs, inputItems),
                             std::pair(inputs * outputs, productItems),
                             std::pair(kPerTransformedChannel * outputs, outputItems)})
    work += part, time += part / runtime::busyShare(items, teamSize_);
  return work / time;
}

PrefetchRange WinogradTiles::linesOf(const Images& images, const float* data, Span tiles,
                                     int64_t shift) const {
  auto placeOf = [&](int64_t tile) {
    auto [image, y, x] = cornerOf(tile);
    return images.pixel(image, y + shift, 0) * images.channels;
  };
  // The tiles before these have fetched the lines that they share.
  const int64_t begin = placeOf(tiles.begin + across_ - 1 - (tiles.begin + across_ - 1) % across_),
                end = placeOf(tiles.end + across_ - 1 - (tiles.end + across_ - 1) % across_);
  return {data + begin, std::max<int64_t>(end - begin, 0)};
}

bool WinogradTiles::transformInput(const float* input, Span tiles, int64_t first, const Points& to,
                                   OutputMask* blanks) const {
  const Images& out = sizes_.output;
  bool suits = false;
  withTile(machine_.isa, tile_, [&, to]<int M, typename V>() {
    const int64_t nextTile = M * sizes_.input.channels;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      auto pixels = squareAt<M + 2>(sizes_.input, input, image, y - sizes_.padding[0],
                                    x - sizes_.padding[1], zeros_.data());
      Greatest<V> seen;
      for (int64_t channel = 0; channel < sizes_.input.channels; channel += kLanes<V>)
        bothWays<V, M + 2, M + 2, Transforms<M, V>::input>(
            [&](size_t i) {
              if (i % (M + 2) >= 2) __builtin_prefetch(pixels[i] + channel + nextTile, 0, 2);
              return seen(load<V>(pixels[i] + channel));
            },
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

bool WinogradTiles::transformOutput(const Points& from, Span tiles, int64_t first, Span channels,
                                    const OutputMask* blanks,
                                    const Correlation::Operands& operands) const {
  const Images& out = sizes_.output;
  const float* bias = (operands.bias ? operands.bias : zeros_.data()) + channels.begin;
  bool isFinite = true;
  withTile(machine_.isa, tile_, [&]<int M, typename V>() {
    constexpr int64_t kPixelsPerEpilogue = 16;
    FiniteCheck<V> check;
    const int64_t nextTile = M * out.channels;
    for (int64_t tile = tiles.begin, waiting = 0; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      const int64_t height = std::min<int64_t>(M, out.height - y),
                    width = std::min<int64_t>(M, out.width - x), corner = out.pixel(image, y, x),
                    right = out.channels, below = out.width * out.channels;
      float* const result = operands.output + corner * out.channels + channels.begin;
      for (int64_t channel = 0; channel < channels.size(); channel += kLanes<V>) {
        V added = load<V>(bias + channel), sum = {};
        bothWays<V, M + 2, M, Transforms<M, V>::output>(
            from.reader<V>(tile - first, channel), [&](size_t i, V value) {
              sum += value;
              __builtin_prefetch(result + channel + i / M * below + i % M * right + nextTile, 1);
              if (int64_t(i / M) < height && int64_t(i % M) < width)
                store(result + channel + i / M * below + i % M * right, value + added);
            });
        check(sum);
      }
      for (unsigned rest = blanks[tile - first]; rest; rest &= rest - 1) {
        int i = std::countr_zero(rest);
        std::copy_n(bias, channels.size(), result + i / M * below + i % M * right);
      }
      waiting += width;
      if (x + width < out.width && tile + 1 < tiles.end && waiting < kPixelsPerEpilogue) continue;
      for (int64_t row = 0, end = corner + width; row < height; ++row, end += out.width)
        operands.epilogue({end - waiting, end}, channels);
      waiting = 0;
    }
    isFinite = check.passed();
  });
  return isFinite;
}

void WinogradTiles::transformOutputGradient(const float* grad, Span tiles, int64_t first,
                                            const Points& to, Magnitude* greatest) const {
  withTile(machine_.isa, tile_, [&, to]<int M, typename V>() {
    const int64_t nextTile = M * sizes_.output.channels;
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
      auto [image, y, x] = cornerOf(tile);
      auto pixels = squareAt<M>(sizes_.output, grad, image, y, x, zeros_.data());
      Greatest<V> seen;
      for (int64_t channel = 0; channel < sizes_.output.channels; channel += kLanes<V>)
        bothWays<V, M, M + 2, Transforms<M, V>::outputBack>(
            [&](size_t i) {
              __builtin_prefetch(pixels[i] + channel + nextTile, 0, 2);
              return seen(load<V>(pixels[i] + channel));
            },
            to.writer(tile - first, channel));
      greatest[tile] = seen.overall();
    }
  });
}

}  // namespace lazuli::runtime
