// Which pixels of its source each pixel of a convolution's result reads, as tables of pointers.
//
// Forward, with a stride of 2 and 3 taps, result x reads the source at 2x, 2x + 1 and 2x + 2. In
// the gradient for the input the roles change: result 2x reads the source at x and x - 1, through
// taps 0 and 2, and result 2x + 1 reads it at x, through tap 1. Those are its two phases.

#pragma once

#include "runtime/conv/correlation.h"

namespace lazuli::runtime {

class Indirection {
 public:
  struct Tap {
    int64_t number, down, across;
  };
  /// The result's pixels that use the same taps.
  struct Phase {
    int64_t y, x;
    std::vector<Tap> taps;
  };
  /// One phase of one band. The last pixel is repeated to fill a tile.
  struct Table {
    int64_t pixels, stride;
    float* const* results;
    /// For each tap, `stride` pointers. Those into the padding point to zeros.
    const float* const* sources;
  };

  /// `sizes` are the forward direction's. Bands are small enough to give each thread one.
  Indirection(InstructionSet isa, const Correlation& sizes, bool isTransposed, int threads);

  const std::vector<Phase>& phases() const { return phases_; }
  int64_t bands() const { return divideCeil(lines_, linesPerBand_); }
  /// The result's pixels in a band, in all phases.
  Span pixelsOf(int64_t band) const;

  size_t scratchBytes() const;
  Table locate(int64_t band, const Phase& phase, const float* source, float* result,
               std::byte* scratch) const;

 private:
  Span linesOf(int64_t band) const;

  InstructionSet isa_;
  Images source_, result_;
  std::array<int64_t, 2> sourceSteps_, resultSteps_;
  std::vector<Phase> phases_;
  /// A line has one row of the result for each phase down.
  int64_t linesPerImage_, lines_, linesPerBand_, capacity_, taps_;
};

}  // namespace lazuli::runtime
