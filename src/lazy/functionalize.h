// Between strided tensors that can be written, and the graph's immutable values.

#pragma once

#include "lazy/storage.h"

namespace lazuli::lazy {

/// Whether the tensor sees each byte of its storage exactly once.
bool fillsStorage(const at::Tensor& tensor);

/// Claims an op's lazy tensors, before any of their values is read. If one sees its storage in
/// another dtype than was written, the pending graph runs, since only a buffer can be
/// reinterpreted.
void claimForTracing(c10::ArrayRef<at::Tensor> read, c10::ArrayRef<at::Tensor> overwritten = {});

Value read(const at::Tensor& tensor);
/// `value` has the tensor's shape and dtype.
void write(const at::Tensor& tensor, Value value);
Value convert(Value value, at::ScalarType dtype);

/// The contents as a contiguous tensor, with their dimensions in the order of memory.
Value inMemoryOrder(const Contents& contents);

/// A new tensor, whose storage is still empty.
at::Tensor emptyTensor(c10::IntArrayRef sizes, c10::IntArrayRef strides, at::ScalarType dtype);

}  // namespace lazuli::lazy
