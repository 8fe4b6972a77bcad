#include "lazy/storage.h"

#include <map>

#include "lazy/placement.h"

namespace lazuli::lazy {
namespace {

auto& pendingStorages() {
  static auto& storages = *new std::map<int64_t, Storage*>;
  return storages;
}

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
  Shape strides = contiguousStrides(shapeOf(value.shape().sizes()));
  return {std::move(value), std::move(strides)};
}

bool Contents::isSettled() const {
  if (!data()) return !value;
  Shape shape = shapeOf(value.shape().sizes());
  return equivalentStrides(shape, strides, contiguousStrides(shape));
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
  auto* storage = tensor.has_storage()
                      ? tensor.storage().data_ptr().cast_context<std::shared_ptr<Storage>>(release)
                      : nullptr;
  TORCH_CHECK(storage, "this lazy tensor was not made by Lazuli");
  return **storage;
}

c10::Allocator* Storage::allocator() {
  static auto* instance = new LazyAllocator;
  return instance;
}

std::vector<std::shared_ptr<Storage>> Storage::pending() {
  std::vector<std::shared_ptr<Storage>> storages;
  for (auto [id, storage] : pendingStorages())
    if (auto held = storage->weak_from_this().lock();
        held && (storages.empty() || held->ordinal == storages[0]->ordinal))
      storages.push_back(std::move(held));
  return storages;
}

const Contents& Storage::contents() const {
  TORCH_CHECK(!isLost(), "this tensor has no value, because its step failed: ", error_);
  return contents_;
}

void Storage::assign(Contents contents) {
  if (DeviceData* data = contents_.data()) --data->holders;
  if (DeviceData* data = contents.data()) ++data->holders;
  contents.since = OpNode::created;
  if (contents.isSettled()) {
    history_.clear();
    pendingStorages().erase(unique_id);
  } else {
    if (contents_.value) history_.push_back(std::move(contents_));
    pendingStorages().emplace(unique_id, this);
  }
  contents_ = std::move(contents);
  ir_value = contents_.value;
  error_.clear();
}

void Storage::lose(const std::string& error) {
  assign({});
  error_ = error;
}

}  // namespace lazuli::lazy
