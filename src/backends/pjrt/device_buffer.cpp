#include "backends/pjrt/device_buffer.h"

#include <algorithm>

#include "observe/counters.h"
#include "support/dtype.h"

namespace lazuli::pjrt {
namespace {

PJRT_Buffer_Type elementOf(const BufferType& type) {
  switch (dtypeFromCode(type.dtype).value()) {
    case DType::UInt8: return PJRT_Buffer_Type_U8;
    case DType::Int8: return PJRT_Buffer_Type_S8;
    case DType::Int16: return PJRT_Buffer_Type_S16;
    case DType::Int32: return PJRT_Buffer_Type_S32;
    case DType::Int64: return PJRT_Buffer_Type_S64;
    case DType::Float16: return PJRT_Buffer_Type_F16;
    case DType::Float32: return PJRT_Buffer_Type_F32;
    case DType::Float64: return PJRT_Buffer_Type_F64;
    case DType::Bool: return PJRT_Buffer_Type_PRED;
    case DType::BFloat16: return PJRT_Buffer_Type_BF16;
    default: return PJRT_Buffer_Type_INVALID;
  }
}

}  // namespace

size_t bytesOf(const BufferType& type) {
  size_t bytes = byteWidth(dtypeFromCode(type.dtype).value());
  for (int64_t extent : type.shape) bytes *= extent;
  return bytes;
}

Array uploadArray(const Client& client, int device, const void* source, const BufferType& type) {
  static constexpr std::byte kNothing{};
  auto made =
      LAZULI_PJRT(client, Client_BufferFromHostBuffer, .client = client.handle(),
                  .data = source ? source : &kNothing, .type = elementOf(type),
                  .dims = type.shape.data(), .num_dims = type.shape.size(),
                  .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
                  .device = client.devices()[device]);
  client.destroy(made.done_with_host_buffer);
  count("BytesToDevice", int64_t(bytesOf(type)));
  return client.own(made.buffer);
}

DeviceBuffer::DeviceBuffer(const Client& client, int device, Untyped untyped)
    : client_(client), device_(device), size_(untyped.bytes.size()), untyped_(std::move(untyped)) {}

DeviceBuffer::DeviceBuffer(const Client& client, int device, Array array, BufferType type)
    : client_(client),
      device_(device),
      size_(bytesOf(type)),
      array_(std::move(array)),
      type_(std::move(type)) {}

DeviceBuffer::~DeviceBuffer() {
  if (isShared_) client_.release(array_.get());
}

void DeviceBuffer::read(size_t offset, std::span<std::byte> destination) const {
  if (destination.empty()) return;
  if (!array_) {
    require(!untyped_.isOnDevice, "memory that PyTorch has lent cannot be read back");
    std::ranges::copy(untyped_.bytes.subspan(offset, destination.size()), destination.begin());
    return;
  }
  // Only these are known to keep a tensor's bytes in order.
  bool canReadPart = client_.platform() == "cpu" || client_.platform() == "cuda";
  if (destination.size() == size_) {
    client_.await(LAZULI_PJRT(client_, Buffer_ToHostBuffer, .src = array_.get(),
                              .dst = destination.data(), .dst_size = size_)
                      .event);
  } else if (canReadPart) {
    // The CPU's plug-in would crash on a result that has no memory yet.
    awaitReady();
    client_.await(LAZULI_PJRT(client_, Buffer_CopyRawToHost, .buffer = array_.get(),
                              .dst = destination.data(), .offset = int64_t(offset),
                              .transfer_size = std::ssize(destination))
                      .event);
  } else {
    std::vector<std::byte> whole(size_);
    read(0, whole);
    std::ranges::copy(std::span(whole).subspan(offset, destination.size()), destination.begin());
    return;
  }
  count("BytesFromDevice", std::ssize(destination));
}

void DeviceBuffer::awaitReady() const {
  client_.await(LAZULI_PJRT(client_, Buffer_ReadyEvent, .buffer = array_.get()).event);
}

std::byte* DeviceBuffer::sharedAddress() {
  awaitReady();
  if (!isShared_)
    LAZULI_PJRT(client_, Buffer_IncreaseExternalReferenceCount, .buffer = array_.get());
  isShared_ = true;
  return static_cast<std::byte*>(
      LAZULI_PJRT(client_, Buffer_OpaqueDeviceMemoryDataPointer, .buffer = array_.get())
          .device_memory_ptr);
}

Array DeviceBuffer::view(const BufferType& type) const {
  if (bytesOf(type) == 0) return uploadArray(client_, device_, nullptr, type);
  return client_.own(LAZULI_PJRT(
                         client_, Client_CreateViewOfDeviceBuffer, .client = client_.handle(),
                         .device_buffer_ptr = const_cast<std::byte*>(untyped_.bytes.data()),
                         .dims = type.shape.data(), .num_dims = type.shape.size(),
                         .element_type = elementOf(type), .device = client_.devices()[device_],
                         .on_delete_callback = [](void*, void*) {})
                         .buffer);
}

Array DeviceBuffer::as(const BufferType& type) {
  if (array_ && type == type_) return array_;
  require(bytesOf(type) <= size_, "a graph reads beyond a buffer");
  if (untyped_.isOnDevice) return view(type);
  std::vector<std::byte> copy(array_ ? bytesOf(type) : 0);
  read(0, copy);
  Array array = uploadArray(client_, device_, array_ ? copy.data() : untyped_.bytes.data(), type);
  if (bytesOf(type) < size_) return array;
  untyped_ = {};
  type_ = type;
  return array_ = array;
}

}  // namespace lazuli::pjrt
