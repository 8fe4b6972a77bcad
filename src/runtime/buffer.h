#pragma once

#include <atomic>

#include "runtime/memory.h"
#include "support/hash.h"
#include "support/lru_cache.h"

namespace lazuli::runtime {

/// The bytes of a tensor, and what has been derived from them, such as a packed copy.
class Buffer {
 public:
  struct Derived {
    Hash sources;  ///< The versions of all the buffers that it was made from.
    std::shared_ptr<std::byte> data;
  };

  explicit Buffer(size_t bytes) : block_(bytes) {}

  std::byte* data() const { return block_.data(); }
  /// Unique to these contents of this buffer.
  uint64_t version() const { return version_; }
  /// By recipe.
  LruCache<Hash, Derived>& derived() { return derived_; }

  void markOverwritten() {
    version_ = nextVersion();
    derived_.clear();
  }

 private:
  static constexpr size_t kDerivedKept = 4;

  static uint64_t nextVersion() {
    static std::atomic<uint64_t> last;
    return ++last;
  }

  Block block_;
  uint64_t version_ = nextVersion();
  LruCache<Hash, Derived> derived_{kDerivedKept};
};

}  // namespace lazuli::runtime
