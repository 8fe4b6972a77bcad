// Under `torch.compile`, a backend may use the memory of one of PyTorch's devices as it is.
#pragma once

#include <ATen/core/Tensor.h>

#include "backends/backend.h"

namespace lazuli::bindings {

/// Empty if it shares none.
std::optional<c10::DeviceType> sharedTypeOf(const Backend& backend);

/// Where a graph with these arguments runs, if the backend shares that device: where one of them
/// is, or else on the `wanted` one. Undefined tensors stand for numbers.
std::optional<c10::Device> sharedDeviceFor(const Backend& backend,
                                           c10::ArrayRef<at::Tensor> arguments, c10::Device wanted);

/// Whether a plug-in can read memory that starts there.
bool isAlignedForSharing(const void* address);

/// A backend has streams of its own, so what PyTorch has queued on this thread's must end first.
void finishPyTorchsWork(c10::Device device);

}  // namespace lazuli::bindings
