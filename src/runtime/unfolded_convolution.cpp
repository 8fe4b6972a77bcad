#include <algorithm>
#include <array>

#include "runtime/correlation.h"
#include "runtime/memory.h"

namespace lazuli::runtime {

constexpr int64_t kChannelsAtOnce = 64;

bool UnfoldedConvolution::suits(const Correlation& sizes) {
  constexpr int64_t kMostPixels = 96;
  const Filter& filter = sizes.filter;
  int64_t depth = filter.inputs * filter.taps(), pixels = sizes.output.pixels();
  // A filter is dense, so the weights of each output then lie together.
  bool isByOutput = filter.strides[0] == depth && filter.offset == 0;
  return isByOutput && pixels <= kMostPixels &&
         ShortProduct::suits({pixels, filter.outputs, depth});
}

UnfoldedConvolution::UnfoldedConvolution(const Correlation& sizes)
    : sizes_(sizes),
      depth_(sizes.filter.inputs * sizes.filter.taps()),
      stride_((piecesOf(depth_, 16) | 1) * 16),  // keeps them in different sets of the cache
      product_({sizes.output.pixels(), sizes.filter.outputs, depth_}) {}

size_t UnfoldedConvolution::windowsBytes() const {
  return aligned(sizes_.output.pixels() * stride_ * sizeof(float));
}

size_t UnfoldedConvolution::scratchBytes() const {
  return windowsBytes() + product_.scratchBytes();
}

const float* UnfoldedConvolution::inputAt(const float* input, int64_t pixel, int64_t tap) const {
  const Images &in = sizes_.input, &out = sizes_.output;
  int64_t y = pixel / out.width % out.height * sizes_.strides[0] - sizes_.padding[0] +
              tap / sizes_.filter.width * sizes_.dilations[0],
          x = pixel % out.width * sizes_.strides[1] - sizes_.padding[1] +
              tap % sizes_.filter.width * sizes_.dilations[1];
  return in.contains(y, x) ? input + in.pixel(pixel / out.width / out.height, y, x) * in.channels
                           : nullptr;
}

int64_t UnfoldedConvolution::placeOf(int64_t tap) const {
  const Filter& filter = sizes_.filter;
  return tap / filter.width * filter.strides[2] + tap % filter.width * filter.strides[3];
}

/// Writes the windows that the product wants packed to `packed`, and only the others to `windows`.
void UnfoldedConvolution::unfold(const float* input, Span channels, const Matrix& windows,
                                 float* packed) const {
  const int64_t step = sizes_.filter.strides[1], packedRows = product_.packedRows();
  std::array<float, kPanel * kChannelsAtOnce> block;
  for (int64_t tap = 0; tap < sizes_.filter.taps(); ++tap) {
    const int64_t place = placeOf(tap) + channels.begin * step;
    auto gather = [&](int64_t pixel, float* to) {
      const float* from = inputAt(input, pixel, tap);
      from ? std::copy_n(from + channels.begin, channels.size(), to)
           : std::fill_n(to, channels.size(), 0.0F);
    };
    for (int64_t panel = 0; panel < panelsOf(packedRows); ++panel) {
      Span pixels = columnsOf(panel, packedRows);
      for (int64_t i = 0; i < pixels.size(); ++i)
        gather(pixels.begin + i, &block[i * kChannelsAtOnce]);
      packPanel({block.data(), 1, kChannelsAtOnce}, channels.size(), pixels.size(),
                packed + (panel * depth_ + place) * kPanel, step * kPanel);
    }
    for (int64_t pixel = packedRows; pixel < sizes_.output.pixels(); ++pixel) {
      gather(pixel, block.data());
      for (int64_t i = 0; i < channels.size(); ++i) windows.at(pixel, place + i * step) = block[i];
    }
  }
}

void UnfoldedConvolution::run(const Correlation::Operands& operands, std::byte* scratch) const {
  Matrix windows{reinterpret_cast<float*>(scratch), stride_, 1};
  std::byte* productScratch = scratch + windowsBytes();
  const int64_t channels = sizes_.input.channels, pieces = piecesOf(channels, kChannelsAtOnce);
  shareOut(threadsFor(pieces, sizes_.output.pixels() * depth_), pieces,
           [&](int, int64_t begin, int64_t end) {
             for (int64_t i = begin; i < end; ++i)
               unfold(operands.input,
                      {i * kChannelsAtOnce, std::min((i + 1) * kChannelsAtOnce, channels)}, windows,
                      reinterpret_cast<float*>(productScratch));
           });
  product_.runOnPacked({windows,
                        {operands.filter, 1, depth_},
                        {operands.output, sizes_.filter.outputs, 1},
                        operands.bias,
                        operands.epilogue},
                       productScratch);
}

}  // namespace lazuli::runtime
