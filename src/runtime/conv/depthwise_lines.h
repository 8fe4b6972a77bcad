// A depthwise convolution whose windows slide along the lines of its result, so that neighbouring
// pixels share most of their loads. The filter is packed as for `GroupedConvolution`.

#pragma once

#include "runtime/conv/correlation.h"

namespace lazuli::runtime {

class DepthwiseLines {
 public:
  /// `sizes` are the forward direction's. Null if it has no code for them.
  static std::optional<DepthwiseLines> make(InstructionSet isa, const Correlation& sizes,
                                            bool isGradInput);

  /// `pixels` of the result must be whole lines. This leaves out the epilogue.
  void run(const Correlation::Operands& operands, Span pixels) const {
    function_(*this, operands, pixels);
  }

 private:
  using Function = void(const DepthwiseLines&, const Correlation::Operands&, Span);

  DepthwiseLines(InstructionSet isa, const Correlation& sizes, bool isFlipped, Function* function)
      : isa_(isa), sizes_(sizes), isFlipped_(isFlipped), function_(function) {}
  template <int Width, int Stride>
  static Function correlate;

  InstructionSet isa_;
  Correlation sizes_;  ///< Its input is what is read, also in a gradient.
  bool isFlipped_;
  Function* function_;
};

}  // namespace lazuli::runtime
