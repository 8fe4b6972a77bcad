#include "runtime/core/host_buffer.h"

#include <algorithm>

namespace lazuli::runtime {

uint64_t HostBuffer::nextVersion() {
  static std::atomic<uint64_t> last;
  return ++last;
}

std::shared_ptr<std::byte> HostBuffer::allocate(size_t bytes) {
  auto block = std::make_shared<Block>(bytes);
  return {block, block->data()};
}

std::shared_ptr<HostBuffer> HostBuffer::ofConstant(size_t bytes, std::shared_ptr<std::byte> data) {
  auto buffer = ofConstant(bytes, std::function<void(std::byte*)>());
  buffer->block_ = std::move(data);
  return buffer;
}

std::shared_ptr<HostBuffer> HostBuffer::ofConstant(size_t bytes,
                                                   std::function<void(std::byte*)> restore) {
  auto buffer = std::make_shared<HostBuffer>(bytes, std::shared_ptr<GrowingBlock>());
  buffer->isConstant_ = true;
  buffer->restore_ = std::move(restore);
  return buffer;
}

std::shared_ptr<std::byte> HostBuffer::bytes() {
  if (isBorrowed_) return {std::shared_ptr<void>(), borrowed_};
  std::lock_guard lock(mutex_);
  if (!block_) {
    std::shared_ptr<std::byte> block = allocate(bytes_);
    if (growing_)
      growing_->readRowMajor({block.get(), bytes_});
    else
      restore_(block.get());
    block_ = block;
  }
  return block_;
}

void HostBuffer::shed(std::function<void(std::byte*)> restore) {
  std::lock_guard lock(mutex_);
  if (restore_ || isBorrowed_ || isConstant_) return;
  restore_ = std::move(restore);
  block_ = nullptr;
}

std::shared_ptr<GrowingBlock> HostBuffer::extended(GrowthShape shape, size_t newBytes) {
  std::unique_lock lock(mutex_);
  std::shared_ptr<GrowingBlock> own = growing_ && growing_->shape() == shape ? growing_ : nullptr;
  lock.unlock();
  if (own && own->tryToExtend(bytes_, newBytes)) return own;
  auto larger = std::make_shared<GrowingBlock>(shape, newBytes);
  if (own)
    std::copy_n(own->data(), bytes_, larger->data());
  else
    larger->writeRowMajor({bytes().get(), bytes_});
  return larger;
}

void HostBuffer::markOverwritten() {
  std::lock_guard lock(mutex_);
  version_ = nextVersion();
  forms_ = {};
  restore_ = nullptr;
  growing_ = nullptr;
}

std::optional<HostBuffer::Form> HostBuffer::findForm(const Hash& recipe) {
  std::lock_guard lock(mutex_);
  auto* found = std::ranges::find(forms_, recipe, &std::pair<Hash, Form>::first);
  if (found == forms_.end() || !found->second.data) return {};
  std::rotate(forms_.begin(), found, found + 1);
  return forms_[0].second;
}

void HostBuffer::keepForm(const Hash& recipe, Form form) {
  std::lock_guard lock(mutex_);
  auto* replaced =
      std::ranges::find(forms_.begin(), forms_.end() - 1, recipe, &std::pair<Hash, Form>::first);
  std::rotate(forms_.begin(), replaced, replaced + 1);
  forms_[0] = {recipe, std::move(form)};
}

}  // namespace lazuli::runtime
