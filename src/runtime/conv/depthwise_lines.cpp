#include "runtime/conv/depthwise_lines.h"

#include <algorithm>

#include "runtime/platform/simd.h"

namespace lazuli::runtime {
namespace {

/// The pixels of one line whose sums are in registers together.
constexpr int kRunPixels = 7;

constexpr std::array<float, kLanes<Floats16>> kPadding{};

/// What one row of the filter meets, for one vector of channels.
struct SourceLine {
  const float* first;  ///< At `left`, which may be in the padding.
  int64_t step, left, width;
};

/// No more than half of a window may be in the padding.
template <typename V, int Width, int Stride>
void addLine(std::array<V, kRunPixels>& sums, const SourceLine& line, const float* weights,
             int64_t weightStep) {
  constexpr int kColumns = (kRunPixels - 1) * Stride + Width;
  std::array<V, Width> taps;
#pragma GCC unroll 7
  for (int x = 0; x < Width; ++x) taps[x] = load<V>(weights + x * weightStep);
  const float* at = line.first;
#pragma GCC unroll 20
  for (int column = 0; column < kColumns; ++column, at += line.step) {
    const bool isPadding = (column < Width / 2 && line.left + column < 0) ||
                           (column >= kColumns - Width / 2 && line.left + column >= line.width);
    const V value = load<V>(isPadding ? kPadding.data() : at);
#pragma GCC unroll 7
    for (int pixel = 0; pixel < kRunPixels; ++pixel)
      if (const int x = column - pixel * Stride; x >= 0 && x < Width)
        sums[pixel] += value * taps[x];
  }
}

}  // namespace

template <int Width, int Stride>
void DepthwiseLines::correlate(const DepthwiseLines& self, const Correlation::Operands& operands,
                               Span pixels) {
  vectorized(self.isa_, [&]<typename V>() {
    const Correlation sizes = self.sizes_;  // no store can change a local copy
    const Images &in = sizes.input, &out = sizes.output;
    const int64_t channels = in.channels, height = sizes.filter.height, taps = height * Width,
                  weightStep = self.isFlipped_ ? -kLanes<V> : kLanes<V>;
    const float *const source = operands.input, *const bias = operands.bias,
                       *const filter = operands.filter + self.isFlipped_ * (taps - 1) * kLanes<V>;
    float* const result = operands.output;
    for (int64_t line = pixels.begin / out.width; line < pixels.end / out.width; ++line) {
      const int64_t image = line / out.height,
                    top = line % out.height * sizes.strides[0] - sizes.padding[0];
      // The last run and the last vector overlap those before them, if need be.
      for (int64_t run = 0; run < out.width; run += kRunPixels) {
        const int64_t x = std::min(run, out.width - kRunPixels),
                      left = x * Stride - sizes.padding[1];
        for (int64_t at = 0; at < channels; at += kLanes<V>) {
          const int64_t channel = std::min(at, channels - kLanes<V>);
          std::array<V, kRunPixels> sums;
          sums.fill(bias ? load<V>(bias + channel) : V{});
          for (int64_t row = 0, y = top; row < height; ++row, y += sizes.dilations[0]) {
            const SourceLine met =
                in.contains(y, 0)
                    ? SourceLine{source + in.pixel(image, y, left) * channels + channel, channels,
                                 left, in.width}
                    : SourceLine{kPadding.data(), 0, left, in.width};
            addLine<V, Width, Stride>(sums, met, filter + at * taps + row * Width * weightStep,
                                      weightStep);
          }
          float* to = result + (line * out.width + x) * channels + channel;
#pragma GCC unroll 7
          for (int pixel = 0; pixel < kRunPixels; ++pixel, to += channels) store(to, sums[pixel]);
        }
      }
    }
  });
}

std::optional<DepthwiseLines> DepthwiseLines::make(InstructionSet isa, const Correlation& sizes,
                                                   bool isGradInput) {
  struct Variant {
    int64_t width, stride;
    Function* function;
  };
  constexpr std::array kVariants{Variant{3, 1, correlate<3, 1>}, Variant{3, 2, correlate<3, 2>},
                                 Variant{5, 1, correlate<5, 1>}, Variant{5, 2, correlate<5, 2>},
                                 Variant{7, 1, correlate<7, 1>}};
  const Filter& filter = sizes.filter;
  if (filter.inputs != 1 || sizes.dilations[1] != 1 ||
      (isGradInput && sizes.strides[0] * sizes.strides[1] != 1))
    return {};
  const Correlation own = isGradInput ? sizes.forGradInput() : sizes;
  if (own.output.width < kRunPixels || own.padding[1] > filter.width / 2) return {};
  for (const auto& [width, stride, function] : kVariants)
    if (width == filter.width && stride == sizes.strides[1])
      return DepthwiseLines(isa, own, isGradInput, function);
  return {};
}

}  // namespace lazuli::runtime
