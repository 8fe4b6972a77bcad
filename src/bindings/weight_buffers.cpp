#include "bindings/weight_buffers.h"

#include <map>

#include "cpu/cpu_backend.h"
#include "runtime/fingerprint.h"
#include "runtime/memory.h"

namespace lazuli::bindings {
namespace {

struct LentWeight {
  BufferPtr buffer;
  Hash fingerprint;  ///< Of the bytes that the buffer was made from, if it is a copy.
};

struct LentStorage {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // keeps its address from being used again
  const void* data = nullptr;
  std::map<std::tuple<Backend*, int, std::byte*, size_t>, LentWeight> parts;
};

auto& lentStorages = *new std::unordered_map<c10::StorageImpl*, LentStorage>;

/// Another thread may be writing, and the buffer must hold the bytes of its fingerprint.
LentWeight lendSnapshot(Backend& backend, int device, std::span<std::byte> memory) {
  auto block = std::make_shared<runtime::Block>(memory.size());
  std::span snapshot(block->data(), memory.size());
  runtime::copyBytes(memory.data(), snapshot);
  Hash fingerprint = runtime::fingerprint(snapshot);
  return {backend.borrow(device, snapshot, block), fingerprint};
}

}  // namespace

BufferPtr weightBuffer(Backend& backend, int device, const c10::Storage& storage,
                       std::span<std::byte> memory) {
  auto found = lentStorages.find(storage.unsafeGetStorageImpl());
  if (found == lentStorages.end())
    found = lentStorages
                .emplace(storage.unsafeGetStorageImpl(), LentStorage{storage.getWeakStorageImpl()})
                .first;
  LentStorage& lent = found->second;
  if (lent.data != storage.data()) lent.parts.clear();
  lent.data = storage.data();

  LentWeight& weight = lent.parts[{&backend, device, memory.data(), memory.size()}];
  if (cpu::noticesWrites(backend)) {
    if (!weight.buffer) weight.buffer = backend.borrow(device, memory, nullptr);
  } else if (!weight.buffer || weight.fingerprint != runtime::fingerprint(memory)) {
    weight.buffer = nullptr;  // so that the device need not hold both
    weight = lendSnapshot(backend, device, memory);
  }
  return weight.buffer;
}

void forgetFreedWeights() {
  std::erase_if(lentStorages, [](const auto& entry) { return entry.second.storage.expired(); });
}

}  // namespace lazuli::bindings
