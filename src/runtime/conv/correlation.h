// A two-dimensional convolution, for known sizes. With a stride of 1 and no groups, the gradient
// for the input is one too, whose filter is flipped and has its inputs and outputs exchanged.

#pragma once

#include <array>

#include "runtime/conv/filter_block.h"
#include "runtime/gemm/blocked_gemm.h"
#include "runtime/gemm/skinny_gemm.h"

namespace lazuli::runtime {

/// A batch of channels-last images.
struct Images {
  int64_t batch, channels, height, width;

  int64_t pixels() const { return batch * height * width; }
  bool contains(int64_t y, int64_t x) const { return y >= 0 && y < height && x >= 0 && x < width; }
  int64_t pixel(int64_t image, int64_t y, int64_t x) const {
    return (image * height + y) * width + x;
  }
};

struct Filter {
  int64_t outputs, inputs, height, width;
  std::array<int64_t, 4> strides;
  int64_t offset = 0;

  int64_t taps() const { return height * width; }
  PlainFilter plain() const {
    PlainFilter all{outputs, inputs, strides[0], strides[1]};
    for (int64_t y = 0; y < height; ++y)
      for (int64_t x = 0; x < width; ++x)
        all.tapOffsets.push_back(offset + y * strides[2] + x * strides[3]);
    return all;
  }
};

struct Correlation {
  Images input, output;
  Filter filter;
  std::array<int64_t, 2> strides, padding, dilations;

  int64_t multiplications() const {
    return output.pixels() * filter.outputs * filter.inputs * filter.taps();
  }
  /// The strides must be 1.
  Correlation forGradInput() const;

  struct Operands {
    const float* input;
    float* filter;  ///< In the form that the method wants.
    float* output;
    float* bias;  ///< May be null.
    EpilogueCall epilogue;
  };
};

/// Of a convolution in two dimensions, whichever its direction.
Correlation forwardSizes(const Convolution& conv, Binder& binder);

/// A matrix product whose left operand is read from the input through a pointer for each row of
/// each window.
class DirectConvolution {
 public:
  /// `isPaired` is as for `MicroGemm`.
  DirectConvolution(const Machine& machine, const Correlation& sizes, bool isPaired = false);

  int64_t filterFloats() const;
  void pack(const float* plain, float* packed) const;
  void unpack(float* plain, const float* packed) const;

  int threads() const { return threads_; }
  double busyShare() const {
    return runtime::busyShare(gemm_.parts(), threads_) * gemm_.evenness();
  }
  size_t scratchBytes() const { return gemm_.scratchBytesPerThread() * threads_; }
  void run(const Correlation::Operands& operands, std::byte* scratch) const;

 private:
  Machine machine_;
  Correlation sizes_;
  PlainFilter filter_;
  bool isPaired_;
  int threads_;
  BlockedGemm gemm_;
};

/// For few pixels it is cheaper to copy each window in the order of the filter's weights than to
/// pack the filter. The product then reads the plain one.
class Im2colConvolution {
 public:
  static bool suits(const Machine& machine, const Correlation& sizes);
  Im2colConvolution(const Machine& machine, const Correlation& sizes);

  int threads() const { return gemm_.threads(); }
  size_t scratchBytes() const;
  void run(const Correlation::Operands& operands, std::byte* scratch) const;

 private:
  /// The channels of the input that one tap meets for one pixel of the output. Null in the padding.
  const float* inputAt(const float* input, int64_t pixel, int64_t tap) const;
  /// Of the first channel of a tap, among the weights of one output.
  int64_t placeOf(int64_t tap) const;
  void unfold(const float* input, Span channels, const Matrix& windows, float* packed) const;
  size_t windowsBytes() const;

  Machine machine_;
  Correlation sizes_;
  int64_t depth_, stride_;  ///< Of the windows.
  SkinnyGemm gemm_;
};

}  // namespace lazuli::runtime
