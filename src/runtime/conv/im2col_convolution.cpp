#include <algorithm>
#include <array>

#include "runtime/conv/correlation.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime {

constexpr int64_t kChannelsAtOnce = 64;

bool Im2colConvolution::suits(const Machine& machine, const Correlation& sizes) {
  constexpr int64_t kMostPixels = 96;
  const Filter& filter = sizes.filter;
  int64_t depth = filter.inputs * filter.taps(), pixels = sizes.output.pixels();
  // A filter is dense, so the weights of each output then lie together.
  bool isByOutput = filter.strides[0] == depth && filter.offset == 0;
  return isByOutput && pixels <= kMostPixels &&
         SkinnyGemm::suits(machine, {pixels, filter.outputs, depth});
}

Im2colConvolution::Im2colConvolution(const Machine& machine, const Correlation& sizes)
    : machine_(machine),
      sizes_(sizes),
      depth_(sizes.filter.inputs * sizes.filter.taps()),
      stride_((divideCeil(depth_, 16) | 1) * 16),  // keeps them in different sets of the cache
      gemm_(machine, {sizes.output.pixels(), sizes.filter.outputs, depth_}) {}

size_t Im2colConvolution::windowsBytes() const {
  return aligned(sizes_.output.pixels() * stride_ * sizeof(float));
}

size_t Im2colConvolution::scratchBytes() const { return windowsBytes() + gemm_.scratchBytes(); }

const float* Im2colConvolution::inputAt(const float* input, int64_t pixel, int64_t tap) const {
  const Images &in = sizes_.input, &out = sizes_.output;
  int64_t y = pixel / out.width % out.height * sizes_.strides[0] - sizes_.padding[0] +
              tap / sizes_.filter.width * sizes_.dilations[0],
          x = pixel % out.width * sizes_.strides[1] - sizes_.padding[1] +
              tap % sizes_.filter.width * sizes_.dilations[1];
  return in.contains(y, x) ? input + in.pixel(pixel / out.width / out.height, y, x) * in.channels
                           : nullptr;
}

int64_t Im2colConvolution::placeOf(int64_t tap) const {
  const Filter& filter = sizes_.filter;
  return tap / filter.width * filter.strides[2] + tap % filter.width * filter.strides[3];
}

/// Writes the windows that the product wants packed to `packed`, and only the others to `windows`.
void Im2colConvolution::unfold(const float* input, Span channels, const Matrix& windows,
                               float* packed) const {
  const int64_t step = sizes_.filter.strides[1], packedRows = gemm_.packedRows();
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
      packPanel(machine_.isa, {block.data(), 1, kChannelsAtOnce}, channels.size(), pixels.size(),
                packed + (panel * depth_ + place) * kPanel, step * kPanel);
    }
    for (int64_t pixel = packedRows; pixel < sizes_.output.pixels(); ++pixel) {
      gather(pixel, block.data());
      for (int64_t i = 0; i < channels.size(); ++i) windows.at(pixel, place + i * step) = block[i];
    }
  }
}

void Im2colConvolution::run(const Correlation::Operands& operands, std::byte* scratch) const {
  Matrix windows{reinterpret_cast<float*>(scratch), stride_, 1};
  std::byte* productScratch = scratch + windowsBytes();
  const int64_t channels = sizes_.input.channels, pieces = divideCeil(channels, kChannelsAtOnce);
  parallelFor(machine_, threadsFor(machine_, pieces, sizes_.output.pixels() * depth_), pieces,
              [&](int, int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i)
                  unfold(operands.input,
                         {i * kChannelsAtOnce, std::min((i + 1) * kChannelsAtOnce, channels)},
                         windows, reinterpret_cast<float*>(productScratch));
              });
  gemm_.runOnPacked({windows,
                     {operands.filter, 1, depth_},
                     {operands.output, sizes_.filter.outputs, 1},
                     operands.bias,
                     operands.epilogue},
                    productScratch);
}

}  // namespace lazuli::runtime
