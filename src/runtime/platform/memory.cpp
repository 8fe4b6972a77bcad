#include "runtime/platform/memory.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "runtime/platform/host.h"
#include "runtime/platform/parallel.h"
#include "support/error.h"

namespace lazuli::runtime {
namespace {

constexpr size_t kSmallestPooled = kIsSanitized ? SIZE_MAX : 64 << 10;
constexpr size_t kTrimHeapEvery = 32 << 20;
constexpr auto kIdleTime = std::chrono::seconds(30);

size_t roundUp(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

/// Keeps freed memory, and joins and splits it to suit other sizes. The total never passes the most
/// that was ever in use by more than a sixteenth, and what nobody has wanted for a while goes back.
class Pool {
 public:
  explicit Pool(size_t usedBytes) : usedBytes_(usedBytes) {}
  size_t usedBytes() const { return usedBytes_; }

  std::byte* take(size_t bytes) {
    std::lock_guard lock(mutex_);
    size_t needed = usedBytes_ + bytes;
    if (bySize_.lower_bound({bytes, nullptr}) == bySize_.end()) grow(bytes, needed);
    Range range = remove(bySize_.lower_bound({bytes, nullptr})->second);
    // From the top, since the system maps downwards: what is left joins the next mapping.
    range.bytes -= bytes;
    if (range.bytes) add(range);
    usedBytes_ = needed;
    peakBytes_ = std::max(peakBytes_, usedBytes_);
    return range.start + range.bytes;
  }

  void give(std::byte* memory, size_t bytes) {
    std::lock_guard lock(mutex_);
    join(memory, bytes);
    usedBytes_ -= bytes;
    if (Clock::now() - lastTrim_ > kIdleTime) trim(idleBytes_);
  }

  void releaseIdle() {
    std::lock_guard lock(mutex_);
    trim(0);
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Range {
    std::byte* start;
    size_t bytes;
    Clock::time_point since;
  };

  void add(const Range& range) {
    idle_[range.start] = range;
    bySize_.emplace(range.bytes, range.start);
    idleBytes_ += range.bytes;
  }

  void join(std::byte* memory, size_t bytes) {
    Range range{memory, bytes, Clock::now()};
    if (idle_.contains(memory + bytes)) range.bytes += remove(memory + bytes).bytes;
    if (auto next = idle_.lower_bound(memory); next != idle_.begin()) {
      Range before = std::prev(next)->second;
      if (before.start + before.bytes == memory)
        range = {before.start, remove(before.start).bytes + range.bytes, range.since};
    }
    add(range);
  }

  Range remove(std::byte* start) {
    Range range = idle_.extract(start).mapped();
    bySize_.erase({range.bytes, start});
    idleBytes_ -= range.bytes;
    return range;
  }

  void grow(size_t bytes, size_t needed) {
    trim(std::max(peakBytes_, needed) / 16 * 17 + 4 * kHugePage - needed);
    // Compiling leaves much in the C library's heap, which would stay beside the new memory.
    if (usedBytes_ / kTrimHeapEvery != needed / kTrimHeapEvery) trimHeap();
    size_t whole = roundUp(bytes, kHugePage);
    std::byte* memory = mapPages(whole);
    require(memory != nullptr, "out of memory: cannot allocate {} bytes", bytes);
    join(memory, whole);
  }

  /// The smallest pieces go first, as they suit the fewest requests.
  void trim(size_t allowed) {
    lastTrim_ = Clock::now();
    for (auto [bytes, start] : std::vector(bySize_.begin(), bySize_.end()))
      if (idleBytes_ > allowed || lastTrim_ - idle_.at(start).since > kIdleTime)
        unmapPages(remove(start).start, bytes);
  }

  std::mutex mutex_;
  std::map<std::byte*, Range> idle_;
  std::set<std::pair<size_t, std::byte*>> bySize_;
  size_t usedBytes_, idleBytes_ = 0, peakBytes_ = 0;
  Clock::time_point lastTrim_;
};

/// Never destroyed, as tensors may be freed while the process exits.
Pool& pool() {
  static Pool* instance = [] {
    // Another thread may be in the middle of a change when the process forks.
    afterForkInChild([] { instance = new Pool(instance->usedBytes()); });
    return new Pool(0);
  }();
  return *instance;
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
  capacity = roundUp(capacity, pageBytes());
  memory_ = {pool().take(capacity), Release{capacity}};
}

void Block::Release::operator()(std::byte* memory) const {
  if (capacity < kSmallestPooled)
    std::free(memory);
  else
    pool().give(memory, capacity);
}

void releaseIdleBlocks() {
  pool().releaseIdle();
  trimHeap();
}

void copyBytes(const Machine& machine, const std::byte* source, std::span<std::byte> destination) {
  int64_t bytes = std::ssize(destination);
  parallelFor(machine, threadsFor(machine, bytes, bytes / 4), bytes,
              [&](int, int64_t begin, int64_t end) {
                std::copy(source + begin, source + end, destination.begin() + begin);
              });
}

}  // namespace lazuli::runtime
