#include <algorithm>

#include "runtime/correlation.h"
#include "runtime/memory.h"

namespace lazuli::runtime {

bool UnfoldedConvolution::suits(const Correlation& sizes) {
  static const int64_t kMostPixels = getenv("UNF") ? atoi(getenv("UNF")) : 96;
  const Filter& filter = sizes.filter;
  int64_t depth = filter.inputs * filter.taps(), pixels = sizes.output.pixels();
  // A filter is dense, so the weights of each output then lie together.
  bool isByOutput = filter.strides[0] == depth && filter.offset == 0;
  return isByOutput && pixels <= kMostPixels && 2 * pixels <= filter.outputs;
}

UnfoldedConvolution::UnfoldedConvolution(const Correlation& sizes)
    : sizes_(sizes),
      depth_(sizes.filter.inputs * sizes.filter.taps()),
      stride_((piecesOf(depth_, 16) | 1) * 16),  // keeps them in different sets of the cache
      threads_(threadsFor(panelsOf(sizes.filter.outputs) * sizes.output.pixels(),
                          sizes.multiplications() / 8)),
      product_({sizes.output.pixels(), sizes.filter.outputs, 1, depth_}, threads_,
               /*isPacked=*/false) {}

size_t UnfoldedConvolution::windowsBytes() const {
  return aligned(sizes_.output.pixels() * stride_ * sizeof(float));
}

size_t UnfoldedConvolution::scratchBytes() const {
  return windowsBytes() + threads_ * product_.scratchBytesPerThread();
}

void UnfoldedConvolution::unfold(const float* input, int64_t pixel, float* window) const {
  const Images &in = sizes_.input, &out = sizes_.output;
  const Filter& filter = sizes_.filter;
  const int64_t image = pixel / out.width / out.height, step = filter.strides[1],
                top = pixel / out.width % out.height * sizes_.strides[0] - sizes_.padding[0],
                left = pixel % out.width * sizes_.strides[1] - sizes_.padding[1];
  std::fill_n(window, depth_, 0.0F);
  for (int64_t i = 0; i < filter.height; ++i) {
    for (int64_t j = 0; j < filter.width; ++j) {
      int64_t y = top + i * sizes_.dilations[0], x = left + j * sizes_.dilations[1];
      if (!in.contains(y, x)) continue;
      const float* from = input + in.pixel(image, y, x) * in.channels;
      float* to = window + i * filter.strides[2] + j * filter.strides[3];
#pragma GCC unroll 8
      for (int64_t channel = 0; channel < in.channels; ++channel)
        to[channel * step] = from[channel];
    }
  }
}

void UnfoldedConvolution::run(const Correlation::Operands& operands, std::byte* scratch) const {
  Matrix windows{reinterpret_cast<float*>(scratch), stride_, 1};
  shareOut(threads_, sizes_.output.pixels(), [&](int, int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel)
      unfold(operands.input, pixel, &windows.at(pixel, 0));
  });
  takeTurns(threads_, product_.parts(), [&](int thread, int64_t part) {
    product_.run({MatrixRows(windows),
                  {operands.filter, 1, depth_},
                  {operands.output, sizes_.filter.outputs, 1},
                  operands.bias,
                  operands.epilogue},
                 int(part), scratch + windowsBytes() + thread * product_.scratchBytesPerThread());
  });
}

}  // namespace lazuli::runtime
