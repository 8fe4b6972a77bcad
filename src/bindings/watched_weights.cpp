#include "bindings/watched_weights.h"

#include <ATen/MapAllocator.h>
#include <libshm.h>

#include <map>
#include <mutex>

namespace lazuli::bindings {
namespace {

struct Watch {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;  // keeps its address from being used again
  std::map<std::tuple<Backend*, int, std::byte*, size_t>, BufferPtr> buffers;
};

std::mutex mutex;
auto& watches = *new std::unordered_map<c10::StorageImpl*, Watch>;

/// PyTorch calls this once, before the next access that may write.
void onWrite(c10::StorageImpl* storage) {
  std::lock_guard lock(mutex);
  watches.erase(storage);
}

bool hasUnseenWriters(const c10::StorageImpl& storage) {
  const char* setting = std::getenv("LAZULI_CACHE_WEIGHTS");
  if (setting && std::string_view(setting) == "0") return true;
  const at::MapAllocator* mapped = at::MapAllocator::fromDataPtr(storage.data_ptr());
  bool isShared =
      mapped ? mapped->flags() & (at::ALLOCATOR_MAPPED_SHARED | at::ALLOCATOR_MAPPED_SHAREDMEM)
             : THManagedMapAllocator::fromDataPtr(storage.data_ptr()) != nullptr;
  // That is the mark which `numpy()` leaves.
  return isShared || (!storage.resizable() && storage.allocator());
}

}  // namespace

BufferPtr watchedBuffer(Backend& backend, int device, const c10::Storage& storage,
                        std::span<std::byte> memory) {
  c10::StorageImpl* raw = storage.unsafeGetStorageImpl();
  std::lock_guard lock(mutex);
  auto watch = watches.find(raw);
  if (watch == watches.end()) {
    if (raw->has_materializer() || hasUnseenWriters(*raw)) return nullptr;
    raw->set_materializer(onWrite);
    watch = watches.emplace(raw, Watch{storage.getWeakStorageImpl()}).first;
  }
  BufferPtr& buffer = watch->second.buffers[{&backend, device, memory.data(), memory.size()}];
  if (!buffer) buffer = backend.borrow(device, memory, nullptr);
  return buffer;
}

void forgetFreedWeights() {
  std::lock_guard lock(mutex);
  std::erase_if(watches, [](const auto& entry) { return entry.second.storage.expired(); });
}

}  // namespace lazuli::bindings
