// Copies between the host and the device.

#pragma once

#include <ATen/core/Tensor.h>

#include "lazy/executor.h"

namespace lazuli::lazy {

/// Memory on the host from the pool that runs use. The bindings set it.
extern c10::DataPtr (*takeReusedMemory)(size_t bytes);

/// A CPU tensor with the same values, which holds just the stretch of storage that `tensor` sees.
at::Tensor download(const at::Tensor& tensor, Cut cause = Cut::HostRead);
/// A CPU copy of the tensor's whole storage.
c10::Storage downloadStorage(const at::Tensor& tensor, Cut cause);
/// A CPU tensor that sees `storage` as `model` sees its own, but from `offset`.
at::Tensor hostView(const c10::Storage& storage, const at::Tensor& model, int64_t offset);
/// Runs what is pending, and gives a CPU tensor over the tensor's own memory, which the caller may
/// write to before the tensor is next used. None unless the host can reach that memory, and nothing
/// else depends on what it holds.
std::optional<at::Tensor> lend(const at::Tensor& tensor, Cut cause);

/// Copies a CPU tensor into a lazy one that fills its storage.
void uploadInto(const at::Tensor& tensor, const at::Tensor& source);
/// A copy of a CPU tensor on the current device, with the strides that `clone` would give it.
at::Tensor uploadCopy(const at::Tensor& source);
/// Replaces the tensor's whole storage, whose size may change.
void uploadStorage(const at::Tensor& tensor, const c10::Storage& source);

/// The strides that eager gives a copy.
std::vector<int64_t> preservedStrides(const at::Tensor& source);

}  // namespace lazuli::lazy
