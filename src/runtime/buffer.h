#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <utility>

#include "runtime/memory.h"
#include "support/hash.h"
#include "support/lru_cache.h"

namespace lazuli::runtime {

/// The bytes of a tensor, and what has been derived from them, such as a packed copy.
class Buffer {
 public:
  struct Derived {
    Hash sources;  ///< Stands for the contents of all the buffers that it was made from.
    std::shared_ptr<std::byte> data;
  };

  explicit Buffer(size_t bytes) : bytes_(bytes), block_(std::make_shared<Block>(bytes)) {}

  /// Memory that belongs to someone else. It is kept alive by `owner`, or else by them.
  explicit Buffer(std::span<std::byte> borrowed, std::shared_ptr<const void> owner = nullptr)
      : bytes_(borrowed.size()),
        borrowed_(borrowed.data()),
        isBorrowed_(true),
        owner_(std::move(owner)) {}

  size_t size() const { return bytes_; }
  bool isBorrowed() const { return isBorrowed_; }
  bool hasOwner() const { return bool(owner_); }
  /// Nobody may read the bytes after this.
  void dropOwner() { owner_ = nullptr; }

  /// Valid until `shed` is called. Brings the bytes back if they have been shed.
  std::byte* data() {
    if (isBorrowed_) return borrowed_;
    if (!block_) {
      auto block = std::make_shared<Block>(bytes_);
      restore_(block->data());
      block_ = block;
    }
    return block_->data();
  }
  /// Valid for as long as it is held.
  std::shared_ptr<std::byte> share() {
    std::byte* address = data();
    return {block_, address};
  }

  /// Frees the bytes, which `restore` can write again from a packed copy. A weight then takes its
  /// memory once, not twice. Bytes that have had to be restored stay.
  void shed(std::function<void(std::byte*)> restore) {
    if (restore_ || isBorrowed_) return;
    restore_ = std::move(restore);
    block_ = nullptr;
  }

  /// Unique to these contents of this buffer, unless it is borrowed: others write that unseen.
  uint64_t version() const { return version_; }
  /// By recipe.
  LruCache<Hash, Derived>& derived() { return derived_; }

  void markOverwritten() {
    version_ = nextVersion();
    derived_.clear();
    restore_ = nullptr;
  }

 private:
  static constexpr size_t kDerivedKept = 4;

  static uint64_t nextVersion() {
    static std::atomic<uint64_t> last;
    return ++last;
  }

  size_t bytes_;
  std::byte* borrowed_ = nullptr;
  bool isBorrowed_ = false;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<Block> block_;
  std::function<void(std::byte*)> restore_;
  uint64_t version_ = nextVersion();
  LruCache<Hash, Derived> derived_{kDerivedKept};
};

}  // namespace lazuli::runtime
