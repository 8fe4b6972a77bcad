// Between strided tensors that can be written, and the graph's immutable values.

#pragma once

#include "lazy/storage.h"

namespace lazuli::lazy {

/// Whether the tensor sees each byte of its storage exactly once.
bool fillsStorage(const at::Tensor& tensor);

/// Runs the pending graph if the tensor sees its storage in another dtype than was written, since
/// only a buffer can be reinterpreted. To be called before any value of an op is read.
void settleIfReinterpreted(const at::Tensor& tensor);

Value read(const at::Tensor& tensor);
/// `value` has the tensor's shape and dtype.
void write(const at::Tensor& tensor, Value value);
Value convert(Value value, at::ScalarType dtype);

/// The contents as a contiguous tensor, with their dimensions in the order of memory.
Value inMemoryOrder(const Contents& contents);

/// A new tensor, whose storage is still empty.
at::Tensor emptyTensor(c10::IntArrayRef sizes, c10::IntArrayRef strides, at::ScalarType dtype);

}  // namespace lazuli::lazy
