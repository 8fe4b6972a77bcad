#include "lazy/storage.h"

#include <ATen/TensorGeometry.h>
#include <c10/util/strides.h>

#include "lazy/placement.h"
#include "lazy/recovery.h"

namespace lazuli::lazy {
namespace {

void release(void* context) {
  auto lock = graphLock();
  delete static_cast<std::shared_ptr<Storage>*>(context);
}

struct LazyAllocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    // Code compares `data_ptr()` to find aliases, so each storage has an address of its own. As on
    // a GPU, the host cannot read there.
    static std::atomic<uintptr_t> next = uintptr_t(1) << 62;
    auto* address = std::bit_cast<void*>(next.fetch_add((bytes | 63) + 1));
    return {address, new std::shared_ptr(std::make_shared<Storage>(bytes, currentOrdinal)), release,
            currentDevice()};
  }

  void copy_data(void*, const void*, size_t) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "a lazy storage cannot be copied on write; use clone()");
  }
};

}  // namespace

Contents Contents::contiguous(Value value) {
  c10::DimVector strides = c10::contiguous_strides(value.shape().sizes());
  return {std::move(value), std::move(strides)};
}

bool Contents::isSettled() const {
  return data() ? at::geometry_is_contiguous(value.shape().sizes(), strides) : !value;
}

DeviceData* Contents::data() const {
  const DataNode* node = asData(value.node.get());
  return node ? node->data.get() : nullptr;
}

Storage::~Storage() {
  auto lock = graphLock();
  assign({});
}

Storage& Storage::of(const at::Tensor& tensor) {
  return of(tensor.unsafeGetTensorImpl()->unsafe_storage());
}

Storage& Storage::of(const c10::Storage& storage) {
  auto* own =
      storage ? storage.data_ptr().cast_context<std::shared_ptr<Storage>>(release) : nullptr;
  TORCH_CHECK(own, "this lazy tensor was not made by Lazuli");
  return **own;
}

c10::Allocator* Storage::allocator() {
  static auto* instance = new LazyAllocator;
  return instance;
}

const Contents& Storage::contents() const {
  if (!failure_) return contents_;
  if (!failure_->isRaised) failure_->raise();
  TORCH_CHECK(false, "this tensor has no value, because its step failed: ", failure_->message);
}

void Storage::assign(Contents contents) {
  contents.since = OpNode::created;
  if (!contents_.value) firstWritten_ = contents.since;
  if (!contents.value || (contents.isSettled() && !mayTakeBackWrites()))
    history_.clear();
  else if (contents_.value)
    remember(contents_, history_.size());
  hold(std::move(contents));
}

void Storage::forgetHistory() {
  history_.clear();
  noteChange();
}

void Storage::succeed(const Storage& earlier) {
  if (&earlier == this || !earlier.contents_.value || !contents_.value) return;
  remember(earlier.contents_, 0);
  history_.insert(history_.begin(), earlier.history_.begin(), earlier.history_.end());
  noteChange();
}

bool Storage::goBackTo(const std::function<bool(const Contents&)>& wanted) {
  auto found = std::find_if(history_.rbegin(), history_.rend(), wanted);
  if (found == history_.rend()) return false;
  Contents earlier = *found;
  // What is earlier still stays, for a failure that comes to light later.
  history_.erase(found.base() - 1, history_.end());
  hold(std::move(earlier));
  return true;
}

void Storage::hold(Contents contents) {
  if (DeviceData* data = contents_.data()) --data->holders;
  if (DeviceData* data = contents.data()) ++data->holders;
  contents_ = std::move(contents);
  ir_value = contents_.value;
  failure_ = nullptr;
  noteChange();
}

void Storage::remember(const Contents& contents, size_t place) {
  if (DeviceData* data = contents.data()) data->lease();
  history_.insert(history_.begin() + int64_t(place), contents);
}

void Storage::reserve() {
  if (owner_) return;
  owner_ = PendingWork::current().shared_from_this();
  owner_->changed.emplace(unique_id, this);
}

void Storage::noteChange() {
  if (!contents_.isSettled() || !history_.empty())
    reserve();
  else if (owner_)
    std::exchange(owner_, nullptr)->changed.erase(unique_id);
}

void Storage::lose(std::shared_ptr<Failure> failure) {
  assign({});
  failure_ = std::move(failure);
}

}  // namespace lazuli::lazy
