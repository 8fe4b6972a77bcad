#include "lazy/transfer.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include "lazy/functionalize.h"
#include "support/window.h"

namespace lazuli::lazy {
namespace {

c10::Storage hostStorage(size_t bytes) {
  c10::Storage host(c10::Storage::use_byte_size_t(), int64_t(bytes), c10::GetCPUAllocator(),
                    /*resizable=*/true);
  // Faulting in small pages takes several times as long as filling them.
  constexpr size_t kHugePage = 2 << 20;
  void* start = host.mutable_data();
  if (std::align(kHugePage, kHugePage, start, bytes))
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return host;
}

c10::Storage downloadBytes(const at::Tensor& tensor, size_t offset, size_t count, Cut cause) {
  c10::Storage host = hostStorage(count);
  if (count == 0) return host;
  std::span bytes(static_cast<std::byte*>(host.mutable_data()), count);
  auto lock = graphLock();
  const Storage& storage = Storage::of(tensor);
  TORCH_CHECK(offset + count <= storage.bytes, "a lazy tensor reaches beyond its storage");
  settle(storage, cause);
  if (const DeviceData* data = storage.contents().data())
    data->buffer->read(offset, bytes);
  else
    std::ranges::fill(bytes, std::byte(0));
  return host;
}

void uploadBytes(const at::Tensor& tensor, const void* source, size_t count) {
  auto lock = graphLock();
  cutIfLong();
  Storage& storage = Storage::of(tensor);
  BufferPtr buffer = upload(storage.ordinal, {static_cast<const std::byte*>(source), count});
  // What it held at another size could not be restored.
  if (count != storage.bytes) storage.assign({});
  tensor.storage().set_nbytes(storage.bytes = count);
  ltc::Shape shape(at::kByte, {int64_t(count)});
  if (fillsStorage(tensor) && count > 0)
    shape = {tensor.scalar_type(),
             permuted(tensor.sizes().vec(),
                      denseOrder(shapeOf(tensor.sizes()), shapeOf(tensor.strides())).value())};
  storage.assign(Contents::contiguous(dataValue(std::move(buffer), shape, /*fresh=*/false)));
}

}  // namespace

at::Tensor hostView(const c10::Storage& storage, const at::Tensor& model, int64_t offset) {
  auto view = at::detail::make_tensor<c10::TensorImpl>(
      c10::Storage(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), model.dtype());
  view.unsafeGetTensorImpl()->set_sizes_and_strides(model.sizes(), model.strides(), offset);
  view._set_conj(model.is_conj());
  view._set_neg(model.is_neg());
  return view;
}

at::Tensor download(const at::Tensor& tensor, Cut cause) {
  int64_t length = Window{shapeOf(tensor.sizes()), shapeOf(tensor.strides())}.end().example();
  return hostView(downloadBytes(tensor, tensor.storage_offset() * tensor.itemsize(),
                                length * tensor.itemsize(), cause),
                  tensor, 0);
}

c10::Storage downloadStorage(const at::Tensor& tensor, Cut cause) {
  return downloadBytes(tensor, 0, Storage::of(tensor).bytes, cause);
}

void uploadInto(const at::Tensor& tensor, const at::Tensor& source) {
  bool ready = source.is_cpu() && source.layout() == at::kStrided &&
               source.dtype() == tensor.dtype() && source.sizes() == tensor.sizes() &&
               source.strides() == tensor.strides() && source.is_conj() == tensor.is_conj() &&
               source.is_neg() == tensor.is_neg() && !source._is_zerotensor();
  at::Tensor staged = source;
  if (!ready) staged = hostView(hostStorage(tensor.nbytes()), tensor, 0).copy_(source);
  uploadBytes(tensor, staged.const_data_ptr(), tensor.nbytes());
}

Ints preservedStrides(const at::Tensor& source) {
  return source.is_non_overlapping_and_dense()
             ? source.strides().vec()
             : at::infer_dense_strides(source.sizes(), source.strides());
}

at::Tensor uploadCopy(const at::Tensor& source) {
  TORCH_CHECK_NOT_IMPLEMENTED(source.layout() == at::kStrided && !source.is_quantized(),
                              "the lazy device holds only dense tensors");
  at::Tensor tensor = emptyTensor(source.sizes(), preservedStrides(source), source.scalar_type());
  uploadInto(tensor, source);
  return tensor;
}

void uploadStorage(const at::Tensor& tensor, const c10::Storage& source) {
  uploadBytes(tensor, source.data(), source.nbytes());
}

}  // namespace lazuli::lazy
