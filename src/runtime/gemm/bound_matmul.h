#pragma once

#include "runtime/gemm/blocked_gemm.h"
#include "runtime/gemm/matrix_batch.h"

namespace lazuli::runtime {

Packing panelPacking(const PackedLayout& layout, const Machine& machine);

/// Checking a packed copy against a borrowed weight would cost more than it saves. One in half
/// precision has to be widened anyway, which is done as it is packed for one use.
bool keepsPacked(const Matmul& matmul, const Binder& binder);

/// A `Matmul` in float32 for known sizes. Its items are the parts of each product of its batch.
class BoundMatmul {
 public:
  /// It is cut for `threads` threads, or for fewer if it is small.
  BoundMatmul(const Matmul& matmul, Binder& binder, int threads);

  int threads() const { return threads_; }
  int64_t items() const { return result_.size() * gemm_.parts(); }
  double evenness() const { return gemm_.evenness(); }
  StepCost cost() const { return costOf(left_, right_, result_); }
  size_t scratchBytesPerThread() const { return gemm_.scratchBytesPerThread(); }

  void run(const Frame& frame, int64_t item, std::byte* scratch,
           const EpilogueCall& epilogue = {}) const;

 private:
  InstructionSet isa_;
  MatrixBatch left_, right_, result_;
  std::optional<Address> bias_;
  int threads_;
  BlockedGemm gemm_;
};

}  // namespace lazuli::runtime
