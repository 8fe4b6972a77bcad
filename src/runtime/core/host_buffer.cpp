#include "runtime/core/host_buffer.h"

namespace lazuli::runtime {

uint64_t HostBuffer::nextVersion() {
  static std::atomic<uint64_t> last;
  return ++last;
}

std::shared_ptr<std::byte> HostBuffer::bytes() {
  if (isBorrowed_) return {std::shared_ptr<void>(), borrowed_};
  std::lock_guard lock(mutex_);
  if (!block_) {
    auto block = std::make_shared<Block>(bytes_);
    restore_(block->data());
    block_ = block;
  }
  return {block_, block_->data()};
}

void HostBuffer::shed(std::function<void(std::byte*)> restore) {
  std::lock_guard lock(mutex_);
  if (restore_ || isBorrowed_) return;
  restore_ = std::move(restore);
  block_ = nullptr;
}

void HostBuffer::markOverwritten() {
  std::lock_guard lock(mutex_);
  version_ = nextVersion();
  forms_.clear();
  restore_ = nullptr;
}

std::optional<HostBuffer::Form> HostBuffer::findForm(const Hash& recipe) {
  std::lock_guard lock(mutex_);
  const Form* form = forms_.find(recipe);
  return form ? std::optional(*form) : std::nullopt;
}

void HostBuffer::keepForm(const Hash& recipe, Form form) {
  std::lock_guard lock(mutex_);
  forms_.insert(recipe, std::move(form));
}

}  // namespace lazuli::runtime
