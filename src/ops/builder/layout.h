// The strides that eager gives a result, which is contiguous unless its op says otherwise.

#pragma once

#include "ops/builder/tensor.h"

namespace lazuli::ops {

Tensor inOrder(Tensor x, const Ints& order);
/// Laid out like the result of an element-wise op on `operands`.
Tensor likeOperands(Tensor x, const Tensors& operands);
/// Whether `Tensor::suggest_memory_format` would say channels-last.
bool looksChannelsLast(const Tensor& x);
Tensor channelsLastIf(bool wanted, Tensor x);
/// Laid out like a copy of `model` in a `torch.memory_format`, which by default preserves.
Tensor inFormat(Tensor x, const Tensor& model, std::optional<int64_t> format);

/// Marks `x` as a view of the storage of `source`.
Tensor viewOf(const Tensor& source, Tensor x, Shape strides, Size extraOffset = 0);
/// The contiguous tensor that fills the storage of `x`.
Tensor storageOf(const Tensor& x);

}  // namespace lazuli::ops
