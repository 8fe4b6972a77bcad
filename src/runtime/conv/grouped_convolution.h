// Convolutions whose groups are no wider than a vector, depthwise ones among them.
//
// The lanes of a vector are channels. In a group of 4, source lane l adds to the result lanes l,
// l ^ 1, l ^ 2 and l ^ 3. So there is a running sum for each such turn j, with no shuffle in the
// loop over taps, and lane l of it moves to l ^ j at the end. A filter is packed to suit, as
// [vector][turn][tap][lane]. If the channels do not fill the last vector, it overlaps the one
// before.

#pragma once

#include "runtime/conv/depthwise_lines.h"
#include "runtime/conv/indirection.h"
#include "runtime/core/step.h"
#include "runtime/platform/simd.h"

namespace lazuli::runtime {

class GroupedConvolution {
 public:
  static bool suits(const Convolution& conv, InstructionSet isa);

  /// `sizes` are the forward direction's.
  GroupedConvolution(const Machine& machine, const Correlation& sizes,
                     Convolution::Direction direction);

  int64_t filterFloats() const {
    return vectors_ * filter_.inputs * filter_.taps() * machine_.lanes();
  }
  void pack(const float* plain, float* packed) const;
  void unpack(float* plain, const float* packed) const;

  int threads() const { return threads_; }
  size_t scratchBytes() const { return threads_ * bytesPerThread(); }
  /// Forward, or the gradient for the input.
  void run(const Correlation::Operands& operands, std::byte* scratch) const;
  void findFilterGradient(const float* input, float* grad, float* filter, std::byte* scratch) const;

 private:
  size_t bytesPerThread() const;
  void forEachWeight(const auto& visit) const;
  void runTiles(const Correlation::Operands& operands, int64_t band, std::byte* scratch) const;

  Machine machine_;
  Filter filter_;
  Convolution::Direction direction_;
  int64_t vectors_;
  int threads_;
  Indirection indirection_;
  std::optional<DepthwiseLines> lines_;
};

}  // namespace lazuli::runtime
