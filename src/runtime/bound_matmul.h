#pragma once

#include "runtime/batch.h"
#include "runtime/product.h"

namespace lazuli::runtime {

/// A `Matmul` in float32 for known sizes. Its items are the parts of each product of its batch.
class BoundMatmul {
 public:
  /// It is cut for `threads` threads, or for fewer if it is small.
  BoundMatmul(const Matmul& matmul, Binding& binding, int threads);

  int threads() const { return threads_; }
  int64_t items() const { return result_.size() * product_.parts(); }
  Cost cost() const { return costOf(left_, right_, result_); }
  size_t scratchBytesPerThread() const { return product_.scratchBytesPerThread(); }

  void run(const Frame& frame, int64_t item, std::byte* scratch,
           const BoundEpilogue& epilogue = {}) const;

 private:
  MatrixBatch left_, right_, result_;
  std::optional<Binding::Address> bias_;
  int threads_;
  Product product_;
};

}  // namespace lazuli::runtime
