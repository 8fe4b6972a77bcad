// A filter lies as PyTorch has it, mostly with its taps innermost. The micro-kernel wants one
// output in each lane. A block holds a few inputs by a panel of outputs in that order, so that the
// way between the two is a transposition of whole squares.
#pragma once

#include <vector>

#include "runtime/gemm/micro_kernel.h"
#include "support/shape.h"

namespace lazuli::runtime {

/// The weight of an output, an input and a tap is at `output * outputStride + input * inputStride +
/// tapOffsets[tap]`.
struct PlainFilter {
  int64_t taps() const { return std::ssize(tapOffsets); }

  int64_t outputs, inputs, outputStride, inputStride;
  Ints tapOffsets;
};

class FilterBlock {
 public:
  static constexpr int64_t kMostInputs = 16;

  FilterBlock(InstructionSet isa, const PlainFilter& filter);

  /// At most a panel of outputs. The lanes beyond them are zero.
  void select(Span outputs, Span inputs);
  Span outputs() const { return outputs_; }
  Span inputs() const { return inputs_; }

  void read(const float* plain);
  void write(float* plain) const;

  /// Has a row of `kPanel` for each of its inputs.
  Matrix tap(int64_t number) const {
    return {data_ + places_[number] * kPanel, filter_.taps() * kPanel, 1};
  }
  /// Copies the rows of a tap to the part of a panel that begins with its first input, or back.
  void storeTap(int64_t number, float* panel) const;
  void loadTap(int64_t number, const float* panel);

 private:
  /// Calls `visit(plain, block, rows)` for matrices that have a column for each output.
  void forEachPiece(float* plain, const auto& visit) const;

  InstructionSet isa_;
  const PlainFilter& filter_;
  int64_t firstOffset_;
  bool areTapsNeighbours_;
  Ints places_;  // of the taps: as in the plain filter, if they are neighbours there
  std::vector<float> storage_;
  float* data_;
  Span outputs_ = {}, inputs_ = {};
};

/// Shares out `visit(block)` for the whole filter.
void forEachBlock(const Machine& machine, const PlainFilter& filter, const auto& visit) {
  const int64_t deep = divideCeil(filter.inputs, FilterBlock::kMostInputs),
                blocks = panelsOf(filter.outputs) * deep;
  if (blocks * filter.taps() == 0) return;
  parallelFor(machine, threadsFor(machine, blocks, filter.outputs * filter.inputs * filter.taps()),
              blocks, [&](int, int64_t begin, int64_t end) {
                FilterBlock block(machine.isa, filter);
                for (int64_t i = begin; i < end; ++i) {
                  const int64_t first = i % deep * FilterBlock::kMostInputs;
                  block.select(columnsOf(i / deep, filter.outputs),
                               {first, std::min(first + FilterBlock::kMostInputs, filter.inputs)});
                  visit(block);
                }
              });
}

}  // namespace lazuli::runtime
