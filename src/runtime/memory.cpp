#include "runtime/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdlib>
#include <list>
#include <mutex>

#include "support/error.h"

namespace lazuli::runtime {
namespace {

constexpr size_t kSmallestPooled = 64 << 10, kHugePage = 2 << 20;
constexpr auto kIdleTime = std::chrono::seconds(30);

size_t roundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Keeps freed blocks, but never so many that the total passes the most that was ever in use by
/// more than an eighth, and none that nobody has wanted for a while.
class Pool {
 public:
  std::byte* take(size_t capacity, size_t bytes) {
    std::lock_guard lock(mutex_);
    std::byte* memory = nullptr;
    if (auto found = std::ranges::find(idle_, capacity, &Idle::capacity); found != idle_.end()) {
      memory = found->memory;
      idleBytes_ -= capacity;
      idle_.erase(found);
    } else {
      size_t needed = usedBytes_ + capacity;
      trim(std::max(peakBytes_, needed) / 8 * 9 + kHugePage - needed);
      memory = map(capacity, bytes);
    }
    usedBytes_ += capacity;
    peakBytes_ = std::max(peakBytes_, usedBytes_);
    return memory;
  }

  void give(std::byte* memory, size_t capacity) {
    std::lock_guard lock(mutex_);
    idle_.push_front({memory, capacity, Clock::now()});
    usedBytes_ -= capacity;
    idleBytes_ += capacity;
    trim(idleBytes_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Idle {
    std::byte* memory;
    size_t capacity;
    Clock::time_point since;
  };

  static std::byte* map(size_t capacity, size_t bytes) {
    void* memory =
        mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "out of memory: cannot allocate {} bytes", bytes);
    // Only for what was asked: the rest of the capacity should take no pages.
    if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
    return static_cast<std::byte*>(memory);
  }

  void trim(size_t allowed) {
    while (!idle_.empty() &&
           (idleBytes_ > allowed || Clock::now() - idle_.back().since > kIdleTime)) {
      munmap(idle_.back().memory, idle_.back().capacity);
      idleBytes_ -= idle_.back().capacity;
      idle_.pop_back();
    }
  }

  std::mutex mutex_;
  std::list<Idle> idle_;  // from the newest
  size_t usedBytes_ = 0, idleBytes_ = 0, peakBytes_ = 0;
};

/// Never destroyed, as tensors may be freed while the process exits.
Pool& pool() {
  static auto& instance = *new Pool;
  return instance;
}

}  // namespace

Block::Block(size_t bytes) {
  size_t capacity = roundUp(std::max<size_t>(bytes, 1), kAlignment);
  if (capacity < kSmallestPooled) {
    memory_ = {static_cast<std::byte*>(std::aligned_alloc(kAlignment, capacity)),
               Release{capacity}};
    require(bool(memory_), "out of memory: cannot allocate {} bytes", bytes);
    return;
  }
  // Eight sizes for each doubling, so that a block suits a shape that is slightly different.
  capacity = roundUp(capacity, std::bit_floor(capacity) / 8);
  memory_ = {pool().take(capacity, bytes), Release{capacity}};
}

void Block::Release::operator()(std::byte* memory) const {
  if (capacity < kSmallestPooled)
    std::free(memory);
  else
    pool().give(memory, capacity);
}

}  // namespace lazuli::runtime
