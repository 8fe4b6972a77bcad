#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "runtime/core/growing_block.h"
#include "support/hash.h"

namespace lazuli::runtime {

/// The one owner of a tensor's bytes and of the forms that are derived from them, such as a packed
/// copy. Any number of runs may read it at once. One that overwrites it must be alone.
class HostBuffer {
 public:
  struct Form {
    Hash sources;  ///< Stands for the contents of all the buffers that it was made from.
    std::shared_ptr<std::byte> data;
  };

  explicit HostBuffer(size_t bytes) : bytes_(bytes), block_(allocate(bytes)) {}
  /// Memory that belongs to someone else. It is kept alive by `owner`, or else by them.
  explicit HostBuffer(std::span<std::byte> borrowed, std::shared_ptr<const void> owner = nullptr)
      : bytes_(borrowed.size()),
        borrowed_(borrowed.data()),
        isBorrowed_(true),
        owner_(std::move(owner)) {}
  /// The first `bytes` of that block. They are put in row-major order only if someone asks.
  HostBuffer(size_t bytes, std::shared_ptr<GrowingBlock> growing)
      : bytes_(bytes), growing_(std::move(growing)) {}

  /// Bytes that never change, such as those of a mapped file.
  static std::shared_ptr<HostBuffer> ofConstant(size_t bytes, std::shared_ptr<std::byte> data);
  /// The same for bytes that `restore` writes, if they are ever asked for.
  static std::shared_ptr<HostBuffer> ofConstant(size_t bytes,
                                                std::function<void(std::byte*)> restore);

  size_t size() const { return bytes_; }
  bool isBorrowed() const { return isBorrowed_; }
  bool hasOwner() const { return bool(owner_); }
  /// Nobody may read the bytes after this.
  void dropOwner() { owner_ = nullptr; }

  /// Valid while it is held, even if the buffer sheds them. Brings them back if it has.
  std::shared_ptr<std::byte> bytes();
  /// Frees the bytes, which `restore` can write again from a packed copy. A weight then takes its
  /// memory once, not twice. Bytes that have had to be restored stay.
  void shed(std::function<void(std::byte*)> restore);
  /// A block that begins with these contents, and whose rest up to `newBytes` is the caller's.
  std::shared_ptr<GrowingBlock> extended(GrowthShape shape, size_t newBytes);

  /// Unique to these contents of this buffer, unless it is borrowed: others write that unseen.
  uint64_t version() const { return version_; }
  void markOverwritten();

  std::optional<Form> findForm(const Hash& recipe);
  void keepForm(const Hash& recipe, Form form);
  /// Whoever makes a form holds this, so that runs that all miss one do not each make it.
  [[nodiscard]] std::unique_lock<std::mutex> lockForDeriving() {
    return std::unique_lock(deriving_);
  }

 private:
  static constexpr size_t kFormsKept = 4;

  static uint64_t nextVersion();
  static std::shared_ptr<std::byte> allocate(size_t bytes);

  size_t bytes_;
  std::byte* borrowed_ = nullptr;
  bool isBorrowed_ = false, isConstant_ = false;
  std::shared_ptr<const void> owner_;
  std::atomic<uint64_t> version_ = nextVersion();
  std::mutex deriving_;

  std::mutex mutex_;  // guards the rest
  std::shared_ptr<std::byte> block_;
  std::shared_ptr<GrowingBlock> growing_;
  std::function<void(std::byte*)> restore_;
  /// With their recipes, from the latest used. A run looks here for every weight, with cold caches.
  std::array<std::pair<Hash, Form>, kFormsKept> forms_;
};

}  // namespace lazuli::runtime
