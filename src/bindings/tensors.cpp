#include "bindings/tensors.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <torch/csrc/autograd/python_variable.h>

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

void deleteOwner(void* held) { delete static_cast<Owner*>(held); }

}  // namespace

at::Tensor unwrap(py::handle object, c10::DeviceType other) {
  require(THPVariable_Check(object.ptr()), "expected a tensor, not {}",
          Py_TYPE(object.ptr())->tp_name);
  at::Tensor tensor = THPVariable_Unpack(object.ptr());
  if ((!tensor.is_cpu() && tensor.device().type() != other) || tensor.layout() != at::kStrided ||
      tensor.is_nested() || !torchDTypeFromCode(int64_t(tensor.scalar_type())))
    fail("expected a dense CPU tensor of a dtype that Lazuli has, not {} on {}", tensor.toString(),
         tensor.device().str());
  return tensor.is_neg() || tensor.is_conj() || tensor._is_zerotensor() ? tensor.clone() : tensor;
}

py::object wrap(const at::Tensor& tensor) {
  return py::reinterpret_steal<py::object>(THPVariable_Wrap(tensor));
}

at::Tensor adopt(Owner owner, const std::byte* data, DType dtype, const Ints& shape,
                 const Ints& strides, c10::Device device) {
  c10::DataPtr pointer(const_cast<std::byte*>(data), new Owner(std::move(owner)), deleteOwner,
                       device);
  c10::Storage storage(c10::Storage::use_byte_size_t(),
                       at::detail::computeStorageNbytes(shape, strides, byteWidth(dtype)),
                       std::move(pointer), c10::GetAllocator(device.type()), /*resizable=*/true);
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::TensorOptions(device).computeDispatchKey()),
      c10::scalarTypeToTypeMeta(at::ScalarType(dtype)));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(shape, strides);
  return tensor;
}

Owner ownerOf(const at::Tensor& tensor) {
  const Owner* owner = tensor.storage().data_ptr().cast_context<Owner>(deleteOwner);
  return owner ? *owner : nullptr;
}

at::Tensor toTensor(const StoredTensor& stored, std::optional<c10::Device> shared) {
  Ints strides = evaluate(denseStrides(toShape(stored.shape), stored.order), {});
  if (shared)
    return adopt(stored.buffer, stored.buffer->sharedAddress(), stored.dtype, stored.shape, strides,
                 *shared);
  if (std::byte* address = stored.buffer->hostAddress())
    return adopt(stored.buffer, address, stored.dtype, stored.shape, strides);
  at::Tensor copy =
      at::detail::empty_strided_cpu(stored.shape, strides, at::ScalarType(stored.dtype));
  stored.buffer->read(0, {addressOf(copy), copy.nbytes()});
  return copy;
}

}  // namespace lazuli::bindings
