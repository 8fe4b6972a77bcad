#include "lazy/replay.h"

#include <c10/util/ScopeExit.h>

#include <unordered_set>

#include "lazy/executor.h"
#include "lazy/kernels.h"
#include "observe/counters.h"

namespace lazuli::lazy {
namespace {

/// A recorded graph with new random keys.
class ReplayedGraph : public Graph {
 public:
  ReplayedGraph(const Recording::Graph& recorded, const Ints& keys, bool donates)
      : recorded_(recorded), keys_(keys), structure_(recorded.structure) {
    roles = recorded.trace.roles;
    if (donates) return;
    for (ArgumentRole& role : roles) role.donatedTo = -1;
    structure_.add("without donors");
  }

  Hash structure() const override { return structure_; }
  Variables variables() const override {
    Variables variables = recorded_.variables;
    for (auto [place, key] : recorded_.keys) variables[place].value = Size(keys_[key]);
    return variables;
  }
  std::pair<std::string, Site> ownerOf(size_t place) const override {
    return recorded_.trace.ownerOf(place);
  }
  void import(const Bindings& bindings, Module& module) const override {
    recorded_.trace.import(bindings, module);
  }
  void lower(Module& module, const ops::KeptOps& kept) const override {
    recorded_.trace.lower(module, kept);
  }

 private:
  const Recording::Graph& recorded_;
  const Ints& keys_;
  Hash structure_;
};

}  // namespace

Replay::Replay(std::shared_ptr<const Recording> recording, std::vector<at::Tensor> arguments)
    : recording_(std::move(recording)),
      arguments_(std::move(arguments)),
      values_(recording_->values),
      isShared_(recording_->values) {}

bool Replay::load() {
  noteSite();
  auto lock = graphLock();
  runPending(Cut::Capture);
  return recording_->engine == engine() && findStorages() && checkBindings() && loadValues();
}

bool Replay::accepts(std::shared_ptr<Recording> recording, std::vector<at::Tensor> arguments) {
  return Replay(std::move(recording), std::move(arguments)).load();
}

std::unique_ptr<Replay> Replay::begin(std::shared_ptr<Recording> recording,
                                      std::vector<at::Tensor> arguments,
                                      const std::vector<at::Tensor>& uploads) {
  auto replay = std::make_unique<Replay>(std::move(recording), std::move(arguments));
  if (!replay->load()) return nullptr;
  auto lock = graphLock();
  replay->upload(uploads);
  for (int i = 0; i < replay->recording_->keys; ++i) replay->keys_.push_back(drawKey({}));
  return replay;
}

void Replay::upload(const std::vector<at::Tensor>& varying) {
  for (size_t next = 0; const Recording::Upload& each : recording_->uploads) {
    std::span<const std::byte> bytes = each.bytes;
    if (each.varies) {
      const at::Tensor& given = varying.at(next++);
      TORCH_CHECK(given.is_cpu() && given.is_contiguous() && given.nbytes() == bytes.size(),
                  "an upload has another size than was recorded");
      bytes = {static_cast<const std::byte*>(given.const_data_ptr()), bytes.size()};
    }
    BufferPtr buffer;
    runUnlocked([&] { buffer = recording_->engine->backend().upload(each.ordinal, bytes); });
    values_[each.value] =
        std::make_shared<DeviceData>(buffer, recording_->engine, ltc::Shape(), /*fresh=*/false);
  }
}

bool Replay::findStorages() {
  std::vector<const Storage*> all;
  for (const Recording::Slot& slot : recording_->slots) {
    const c10::Storage& found = storages_.emplace_back(
        slot.argument == Recording::kNone ? c10::Storage(slot.held.lock())
                                          : arguments_.at(slot.argument).storage());
    const Storage* storage = all.emplace_back(found ? &Storage::of(found) : nullptr);
    if (!storage || storage->owner() || storage->isLost() || storage->bytes != slot.bytes ||
        storage->ordinal != slot.ordinal)
      return false;
  }
  std::ranges::sort(all);
  return std::ranges::adjacent_find(all) == all.end();
}

bool Replay::checkBindings() {
  for (const Recording::Binding& binding : recording_->bindings) {
    auto tensor = binding.argument == Recording::kNone
                      ? binding.held.lock()
                      : arguments_.at(binding.argument).getIntrusivePtr();
    if (!tensor || !binding.layout.describes(*tensor) ||
        !tensor->storage().is_alias_of(storages_[binding.slot]))
      return false;
    if (recording_->slots[binding.slot].isWritten && !tensor->is_inference())
      written_.emplace_back(std::move(tensor));
  }
  return true;
}

bool Replay::loadValues() {
  for (size_t i = 0; i < storages_.size(); ++i) {
    const DataNode* node = asData(Storage::of(storages_[i]).contents().value.node.get());
    const int number = recording_->slots[i].value;
    if ((number == Recording::kNone) != !node) return false;
    if (!node) continue;
    if (node->data->maker != recording_->engine ||
        (values_[number] && values_[number] != node->data))
      return false;
    node->data->lease();
    values_[number] = node->data;
    isShared_[number] = node->data->holders > 1;
  }
  return true;
}

bool Replay::mayDonate(const Recording::Graph& graph) const {
  std::unordered_set<const DeviceData*> replaced;
  for (const Recording::Store& each : graph.stores)
    if (const Storage& storage = Storage::of(storages_[each.slot]); !storage.isLost())
      replaced.insert(storage.contents().data());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.trace.roles[i].donatedTo < 0) continue;
    const DeviceData* data = values_[graph.inputs[i]].get();
    if (isShared_[graph.inputs[i]] || data->holders > int(replaced.contains(data)) ||
        data->isLeasedToOthers())
      return false;
  }
  return true;
}

void Replay::runNextGraph() {
  auto lock = graphLock();
  const Recording::Graph& graph = recording_->graphs.at(graphsRun_);
  PendingWork& work = PendingWork::current();
  waitUntil([&] { return !work.isRunning; });
  Running running(work);
  const ReplayedGraph replayed(graph, keys_, mayDonate(graph));
  for (const Recording::Store& each : graph.stores) Storage::of(storages_[each.slot]).reserve();
  auto release = c10::make_scope_exit([&] {
    for (const auto& storage : work.changedStorages()) storage->forgetHistory();
  });
  std::vector<Argument> buffers;
  buffers.reserve(graph.inputs.size());
  for (int input : graph.inputs) buffers.emplace_back(values_[input]->buffer);
  std::vector<BufferPtr> results;
  runUnlocked([&] {
    results =
        recording_->engine->run(graph.ordinal, replayed, std::move(buffers), graph.site).results;
  });
  for (int input : graph.inputs) values_[input]->fresh = false;
  for (size_t i = 0; i < results.size(); ++i)
    values_[graph.outputs[i]] =
        std::make_shared<DeviceData>(results[i], recording_->engine, ltc::Shape(), /*fresh=*/true);
  store(graph.stores);
  ++graphsRun_;
}

void Replay::assign(Storage& storage, const Recording::StoredValue& stored) const {
  if (stored.value == Recording::kNone) return storage.assign({});
  storage.assign(
      Contents::contiguous({std::make_shared<DataNode>(values_[stored.value], stored.shape)}));
}

void Replay::store(const std::vector<Recording::Store>& stores) const {
  for (const Recording::Store& each : stores)
    assign(Storage::of(storages_[each.slot]), each.stored);
}

std::vector<at::Tensor> Replay::finish() {
  auto lock = graphLock();
  TORCH_CHECK(graphsRun_ == recording_->graphs.size(), "a replay has graphs left to run");
  store(recording_->lastStores);
  for (const at::Tensor& tensor : written_) tensor.unsafeGetTensorImpl()->bump_version();
  for (const Recording::NewStorage& each : recording_->newStorages) {
    OnDevice placed(c10::Device(c10::kLazy, c10::DeviceIndex(each.ordinal)));
    storages_.emplace_back(c10::Storage::use_byte_size_t(), int64_t(each.bytes),
                           Storage::allocator(), /*resizable=*/true);
    assign(Storage::of(storages_.back()), each.stored);
  }
  std::vector<at::Tensor> results;
  for (const auto& [storage, layout] : recording_->results) {
    results.push_back(at::detail::make_tensor<c10::TensorImpl>(c10::Storage(storages_[storage]),
                                                               kTensorKeys, layout.dtype));
    results.back().unsafeGetTensorImpl()->set_sizes_and_strides(layout.sizes, layout.strides,
                                                                layout.offset);
  }
  PendingWork::current().endLease();
  count("Replayed");
  return results;
}

}  // namespace lazuli::lazy
