// Between Python's tensors and plain memory.
#pragma once

#include <ATen/core/Tensor.h>
#include <pybind11/pybind11.h>

#include "engine/text_graph.h"

namespace lazuli::bindings {

/// Throws `Error` unless it is a strided tensor of a dtype that Lazuli has, on the CPU or the
/// `other` type of device.
at::Tensor unwrap(pybind11::handle object, c10::DeviceType other = c10::kCPU);
pybind11::object wrap(const at::Tensor& tensor);

inline DType dtypeOf(const at::Tensor& tensor) { return DType(tensor.scalar_type()); }
/// Does not count as a write.
inline std::byte* addressOf(const at::Tensor& tensor) {
  return const_cast<std::byte*>(static_cast<const std::byte*>(tensor.const_data_ptr()));
}

using Owner = std::shared_ptr<const void>;

/// A tensor over `data`, which `owner` keeps alive.
at::Tensor adopt(Owner owner, const std::byte* data, DType dtype, const Ints& shape,
                 const Ints& strides, c10::Device device = c10::kCPU);
/// Null unless its storage comes from `adopt`.
Owner ownerOf(const at::Tensor& tensor);
/// Without a copy, if the buffer is on the host or its memory is `shared` with a device of
/// PyTorch's.
at::Tensor toTensor(const StoredTensor& stored, std::optional<c10::Device> shared);

}  // namespace lazuli::bindings
