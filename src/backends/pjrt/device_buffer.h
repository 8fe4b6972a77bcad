// PJRT's buffers have a dtype and a shape, and Lazuli's are bytes. So bytes whose type is not known
// wait where they are for the first graph that reads them.
#pragma once

#include "backends/backend.h"
#include "backends/pjrt/client.h"

namespace lazuli::pjrt {

using Array = std::shared_ptr<PJRT_Buffer>;

size_t bytesOf(const BufferType& type);
Array uploadArray(const Client& client, int device, const void* source, const BufferType& type);

class DeviceBuffer : public Buffer {
 public:
  /// Bytes that have no type yet. `owner` is held for as long as they are needed.
  struct Untyped {
    std::span<const std::byte> bytes;
    std::shared_ptr<const void> owner;
    bool isOnDevice = false;
  };

  DeviceBuffer(const Client& client, int device, Untyped untyped);
  DeviceBuffer(const Client& client, int device, Array array, BufferType type);
  ~DeviceBuffer() override;
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;

  size_t size() const override { return size_; }
  void read(size_t offset, std::span<std::byte> destination) const override;
  std::byte* sharedAddress() override;

  /// Its first bytes as a tensor. If it has another type, they go by way of the host.
  Array as(const BufferType& type);

 private:
  void awaitReady() const;
  Array view(const BufferType& type) const;

  const Client& client_;
  const int device_;
  const size_t size_;
  Untyped untyped_;
  Array array_;
  BufferType type_;
  bool isShared_ = false;
};

}  // namespace lazuli::pjrt
