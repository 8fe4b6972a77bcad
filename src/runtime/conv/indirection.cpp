#include "runtime/conv/indirection.h"

#include <algorithm>

#include "runtime/platform/memory.h"
#include "runtime/platform/simd.h"

namespace lazuli::runtime {

Indirection::Indirection(InstructionSet isa, const Correlation& sizes, bool isTransposed,
                         int threads)
    : isa_(isa),
      source_(isTransposed ? sizes.output : sizes.input),
      result_(isTransposed ? sizes.input : sizes.output),
      sourceSteps_(isTransposed ? std::array<int64_t, 2>{1, 1} : sizes.strides),
      resultSteps_(isTransposed ? sizes.strides : std::array<int64_t, 2>{1, 1}),
      linesPerImage_(divideCeil(result_.height, resultSteps_[0])),
      lines_(result_.batch * linesPerImage_),
      taps_(sizes.filter.taps()) {
  for (int64_t y = 0; y < std::min(resultSteps_[0], result_.height); ++y) {
    for (int64_t x = 0; x < std::min(resultSteps_[1], result_.width); ++x) {
      Phase& phase = phases_.emplace_back(y, x);
      for (int64_t tap = 0; tap < taps_; ++tap) {
        int64_t down = tap / sizes.filter.width * sizes.dilations[0] - sizes.padding[0],
                across = tap % sizes.filter.width * sizes.dilations[1] - sizes.padding[1];
        if (isTransposed) down = y - down, across = x - across;
        if (down % resultSteps_[0] == 0 && across % resultSteps_[1] == 0)
          phase.taps.push_back({tap, down / resultSteps_[0], across / resultSteps_[1]});
      }
    }
  }
  // Enough for the last tile's waste to be small, and few enough to stay in the cache.
  constexpr int64_t kPixelsPerBand = 48;
  int64_t width = std::max<int64_t>(divideCeil(result_.width, resultSteps_[1]), 1);
  linesPerBand_ = std::max<int64_t>(
      std::min(divideCeil(kPixelsPerBand, width), divideCeil(lines_, threads)), 1);
  capacity_ = linesPerBand_ * width + kTileRows;
}

Span Indirection::linesOf(int64_t band) const {
  return {band * linesPerBand_, std::min((band + 1) * linesPerBand_, lines_)};
}

Span Indirection::pixelsOf(int64_t band) const {
  auto start = [&](int64_t line) {
    return result_.pixel(line / linesPerImage_, line % linesPerImage_ * resultSteps_[0], 0);
  };
  return {start(linesOf(band).begin), start(linesOf(band).end)};
}

size_t Indirection::scratchBytes() const {
  return aligned(source_.channels * sizeof(float)) +
         aligned((taps_ + 1) * capacity_ * sizeof(float*));
}

Indirection::Table Indirection::locate(int64_t band, const Phase& phase, const float* source,
                                       float* result, std::byte* scratch) const {
  const int64_t channels = source_.channels, step = sourceSteps_[1],
                width = divideCeil(result_.width - phase.x, resultSteps_[1]);
  auto* zeros = reinterpret_cast<float*>(scratch);
  std::fill_n(zeros, channels, 0.0F);
  auto** results = reinterpret_cast<float**>(scratch + aligned(channels * sizeof(float)));
  auto** sources = const_cast<const float**>(results + capacity_);
  int64_t pixels = 0;
  Span lines = linesOf(band);
  vectorized(isa_, [&]<typename V>() {
    auto fill = [](auto** to, int64_t count, auto* first, int64_t stride) {
      for (int64_t i = 0; i < count; ++i, first += stride) to[i] = first;
    };
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      int64_t image = line / linesPerImage_, y = line % linesPerImage_,
              row = y * resultSteps_[0] + phase.y;
      if (row >= result_.height) continue;
      fill(results + pixels, width, result + result_.pixel(image, row, phase.x) * channels,
           resultSteps_[1] * channels);
      for (const float** to = sources + pixels; const Tap& tap : phase.taps) {
        int64_t top = y * sourceSteps_[0] + tap.down, begin = 0,
                end = source_.contains(top, 0) ? width : 0;
        while (begin < end && begin * step + tap.across < 0) to[begin++] = zeros;
        while (begin < end && (end - 1) * step + tap.across >= source_.width) --end;
        if (begin < end)
          fill(to + begin, end - begin,
               source + source_.pixel(image, top, begin * step + tap.across) * channels,
               step * channels);
        std::fill(to + end, to + width, zeros);
        to += capacity_;
      }
      pixels += width;
    }
  });
  for (int64_t i = pixels; pixels > 0 && i % kTileRows; ++i) {
    results[i] = results[i - 1];
    for (size_t tap = 0; tap < phase.taps.size(); ++tap)
      sources[tap * capacity_ + i] = sources[tap * capacity_ + i - 1];
  }
  return {pixels, capacity_, results, sources};
}

}  // namespace lazuli::runtime
