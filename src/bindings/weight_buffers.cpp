#include "bindings/weight_buffers.h"

#include <ATen/Parallel.h>

#include <map>
#include <mutex>

#include "backends/cpu/cpu_backend.h"
#include "runtime/platform/fingerprint.h"
#include "runtime/platform/host.h"
#include "runtime/platform/memory.h"

namespace lazuli::bindings {
namespace {

struct LentWeight {
  std::mutex mutex;  ///< So that threads share one copy.
  BufferPtr buffer;
  Hash fingerprint;  ///< Of the bytes that the buffer was made from, if it is a copy.
};

struct LentStorage {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // keeps its address from being used again
  const void* data = nullptr;
  std::map<std::tuple<Backend*, int, std::byte*, size_t>, std::shared_ptr<LentWeight>> parts;
};

std::mutex lentStoragesMutex;
auto& lentStorages = *new std::unordered_map<c10::StorageImpl*, LentStorage>;

std::shared_ptr<LentWeight> recordOf(Backend& backend, int device, const c10::Storage& storage,
                                     std::span<std::byte> memory) {
  std::lock_guard lock(lentStoragesMutex);
  auto found = lentStorages.find(storage.unsafeGetStorageImpl());
  if (found == lentStorages.end())
    found = lentStorages
                .emplace(storage.unsafeGetStorageImpl(), LentStorage{storage.getWeakStorageImpl()})
                .first;
  LentStorage& lent = found->second;
  if (lent.data != storage.data()) lent.parts.clear();
  lent.data = storage.data();
  std::shared_ptr<LentWeight>& weight =
      lent.parts[{&backend, device, memory.data(), memory.size()}];
  if (!weight) weight = std::make_shared<LentWeight>();
  return weight;
}

}  // namespace

BufferPtr weightBuffer(Backend& backend, int device, const c10::Storage& storage,
                       std::span<std::byte> memory) {
  std::shared_ptr<LentWeight> weight = recordOf(backend, device, storage, memory);
  std::lock_guard lock(weight->mutex);
  if (cpu::noticesWrites(backend)) {
    if (!weight->buffer) weight->buffer = backend.borrow(device, memory, nullptr);
    return weight->buffer;
  }
  runtime::Machine host = runtime::hostMachine(at::get_num_threads());
  if (weight->buffer && weight->fingerprint == runtime::fingerprint(host, memory))
    return weight->buffer;
  weight->buffer = nullptr;  // so that the device need not hold both
  // Another thread may be writing, and the buffer must hold the bytes of its fingerprint.
  auto block = std::make_shared<runtime::Block>(memory.size());
  std::span snapshot(block->data(), memory.size());
  runtime::copyBytes(host, memory.data(), snapshot);
  weight->fingerprint = runtime::fingerprint(host, snapshot);
  return weight->buffer = backend.borrow(device, snapshot, block);
}

void forgetFreedWeights() {
  std::lock_guard lock(lentStoragesMutex);
  std::erase_if(lentStorages, [](const auto& entry) { return entry.second.storage.expired(); });
}

}  // namespace lazuli::bindings
