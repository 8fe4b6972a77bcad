// Packed sequences, by gathers. PyTorch slices and joins them, so that each set of lengths would be
// a graph of its own.

#pragma once

#include <ATen/core/Tensor.h>

namespace lazuli::lazy {

/// Where the rows of a packed sequence are in one of `[steps, batch, ...]`.
class Packing {
 public:
  /// `batchSizes` is on the host, and has the number of sequences in each step.
  Packing(const at::Tensor& batchSizes, c10::Device device);

  at::Tensor pack(const at::Tensor& padded) const;
  /// The padding repeats some row.
  at::Tensor pad(const at::Tensor& packed) const;

  /// `[steps, batch, 1]`: where a sequence has not ended.
  at::Tensor active;

 private:
  at::Tensor places_, rows_;
};

}  // namespace lazuli::lazy
