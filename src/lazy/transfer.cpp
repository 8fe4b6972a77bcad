#include "lazy/transfer.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/CPUAllocator.h>
#include <c10/util/ScopeExit.h>

#include "backends/serial_backend.h"
#include "lazy/functionalize.h"
#include "lazy/placement.h"
#include "lazy/recorder.h"
#include "support/window.h"

namespace lazuli::lazy {
namespace {

c10::Storage hostStorage(size_t bytes) {
  // Faulting in fresh pages takes several times as long as filling them.
  constexpr size_t kWorthReusing = 1 << 20;
  c10::Allocator* const usual = c10::GetCPUAllocator();
  return {c10::Storage::use_byte_size_t(), bytes,
          bytes < kWorthReusing ? usual->allocate(bytes) : takeReusedMemory(bytes), usual,
          /*resizable=*/true};
}

c10::Storage downloadBytes(const at::Tensor& tensor, size_t offset, size_t count, Cut cause) {
  c10::Storage host = hostStorage(count);
  if (count == 0) return host;
  std::span bytes(static_cast<std::byte*>(host.mutable_data()), count);
  auto lock = graphLock();
  if (Recorder* recorder = Recorder::current()) recorder->noteRead(Storage::of(tensor), cause);
  settle(tensor, cause);
  const Storage& storage = Storage::of(tensor);
  TORCH_CHECK(offset + count <= storage.bytes, "a lazy tensor reaches beyond its storage");
  const DataNode* node = asData(storage.contents().value.node.get());
  if (!node) {
    std::ranges::fill(bytes, std::byte(0));
    return host;
  }
  std::shared_ptr<DeviceData> data = node->data;
  // So that no other thread's graph writes over it meanwhile.
  ++data->holders;
  auto letGo = c10::make_scope_exit([&] { --data->holders; });
  runUnlocked([&, buffer = data->buffer] { buffer->read(offset, bytes); });
  return host;
}

void uploadBytes(const at::Tensor& tensor, const void* source, size_t count) {
  requireOutsideBackend();
  Storage& storage = Storage::of(tensor);
  auto lock = graphLock();
  cutIfLong();
  GraphCache* maker = engine();
  int ordinal = ordinalOf(c10::Device(c10::kLazy, c10::DeviceIndex(storage.ordinal)));
  BufferPtr buffer;
  const std::span bytes(static_cast<const std::byte*>(source), count);
  ltc::Shape shape(at::kByte, {int64_t(count)});
  if (count > 0 && tensor.nbytes() == count && tensor.storage_offset() == 0 &&
      tensor.is_non_overlapping_and_dense())
    shape = {tensor.scalar_type(),
             permuted(tensor.sizes().vec(),
                      denseOrder(shapeOf(tensor.sizes()), shapeOf(tensor.strides())).value())};
  BufferType type{int(c10::toRealValueType(shape.scalar_type())), shape.sizes().vec()};
  if (c10::isComplexType(shape.scalar_type())) type.shape.push_back(2);
  runUnlocked([&] { buffer = maker->backend().uploadTensor(ordinal, bytes, type); });
  claimForTracing({}, tensor);
  // Data that comes before any op, as a model's weights do, is not held up by a graph.
  PendingWork& work = PendingWork::current();
  work.uploadedBytes = work.ops ? work.uploadedBytes + count : 0;
  // What it held at another size could not be restored.
  if (count != storage.bytes) storage.assign({});
  tensor.storage().set_nbytes(storage.bytes = count);
  storage.assign(Contents::contiguous(dataValue(std::move(buffer), maker, shape, /*fresh=*/false)));
  if (Recorder* recorder = Recorder::current())
    recorder->noteUpload(storage.contents().value, ordinal, bytes);
}

}  // namespace

c10::DataPtr (*takeReusedMemory)(size_t bytes);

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

std::optional<at::Tensor> lend(const at::Tensor& tensor, Cut cause) {
  auto lock = graphLock();
  if (Recorder::current()) return {};
  claim(tensor);
  if (!PendingWork::current().changed.empty() || !PendingWork::current().checks.empty())
    runPending(cause);
  settle(tensor, cause);
  const Storage& storage = Storage::of(tensor);
  const DeviceData* data = storage.contents().data();
  // Nothing has been derived from a buffer that no graph has read.
  if (!data || !data->fresh || data->holders != 1 || data->isLeasedToOthers()) return {};
  const BufferPtr buffer = data->buffer;
  std::byte* address = nullptr;
  runUnlocked([&] { address = buffer->hostAddress(); });
  if (!address) return {};
  const auto memory = at::from_blob(
      address, {int64_t(storage.bytes)}, [buffer](void*) {}, at::TensorOptions(at::kByte));
  return hostView(memory.storage(), tensor, tensor.storage_offset());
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
