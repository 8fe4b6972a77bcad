#include "lazy/recorder.h"

#include <ATen/CPUGeneratorImpl.h>

#include <bit>
#include <unordered_set>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

at::Generator copyOfDefaultGenerator() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  std::lock_guard lock(generator.mutex());
  return generator.clone();
}

Recording::Binding bindingOf(const at::Tensor& tensor, int argument, int slot) {
  return {decltype(Recording::Binding::held)(tensor.getIntrusivePtr()), argument, slot,
          TensorLayout(*tensor.unsafeGetTensorImpl())};
}

}  // namespace

Recorder::Recorder(std::vector<at::Tensor> arguments)
    : arguments_(std::move(arguments)), generatorAtStart_(copyOfDefaultGenerator()) {
  noteSite();
  auto lock = graphLock();
  TORCH_CHECK(!current(), "this thread is being recorded already");
  runPending(Cut::Capture);
  recording_->engine = engine();
  firstNewStorage_ = Storage(0, 0).unique_id;
  for (int number = 0; const at::Tensor& argument : arguments_)
    firstArguments_.emplace(Storage::of(argument).unique_id, number++);
  work_ = PendingWork::current().shared_from_this();
  work_->recorder = this;
}

void Recorder::stop() {
  auto lock = graphLock();
  if (work_) std::exchange(work_, nullptr)->recorder = nullptr;
}

void Recorder::object(const std::string& reason) {
  if (objection_.empty()) objection_ = reason;
}

void Recorder::noteUse(c10::ArrayRef<at::Tensor> tensors) {
  for (const at::Tensor& tensor : tensors) {
    signature_.add(numberOf(tensor))
        .add(uint64_t(tensor.scalar_type()))
        .add(tensor.storage_offset());
    for (c10::IntArrayRef list : {tensor.sizes(), tensor.strides()})
      for (int64_t each : list) signature_.add(each);
  }
}

int Recorder::numberOf(const at::Tensor& tensor) {
  Storage& storage = Storage::of(tensor);
  auto [entry, isFirstUse] = numbers_.emplace(storage.unique_id, int(numbers_.size()));
  if (isFirstUse && storage.unique_id > firstNewStorage_)
    newStorages_.emplace(storage.unique_id, storage.weak_from_this());
  else if (isFirstUse)
    slots_.emplace(storage.unique_id, addSlot(tensor));
  return entry->second;
}

int Recorder::addSlot(const at::Tensor& tensor) {
  const Storage& storage = Storage::of(tensor);
  auto given = firstArguments_.find(storage.unique_id);
  int argument = given == firstArguments_.end() ? Recording::kNone : given->second;
  signature_.add(argument).add(argument == Recording::kNone ? storage.unique_id : 0);
  const DataNode* node = asData(storage.ir_value.node.get());
  if (storage.owner()) object("another thread changes its tensors");
  int value = storedValues_.emplace_back(node ? addValue(node->data) : Recording::kNone);
  recording_->slots.push_back(
      {tensor.storage().getWeakStorageImpl(), argument, storage.bytes, storage.ordinal, value});
  return int(recording_->slots.size()) - 1;
}

std::optional<int> Recorder::slotOf(const at::Tensor& tensor) const {
  auto found = slots_.find(Storage::of(tensor).unique_id);
  return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

int Recorder::addValue(const std::shared_ptr<DeviceData>& data) {
  auto [entry, isNew] = values_.emplace(data, recording_->values);
  recording_->values += isNew;
  return entry->second;
}

int Recorder::valueOf(const DataNode& node) {
  if (!values_.contains(node.data)) object("another thread changes its tensors");
  return addValue(node.data);
}

std::optional<int> Recorder::keyOf(const Variable& variable) const {
  const auto* number = std::get_if<Size>(&variable.value);
  if (!number || variable.kind != Variable::RunTime) return {};
  auto key = keys_.find(number->example());
  return key == keys_.end() ? std::nullopt : std::optional(key->second);
}

void Recorder::noteCall(const TracedOp& call) {
  signature_.add(call.structure);
  for (const Variable& variable : call.variables) {
    const auto* real = std::get_if<double>(&variable.value);
    if (std::optional<int> key = keyOf(variable))
      signature_.add(int64_t(*key));
    else
      signature_.add(real ? std::bit_cast<int64_t>(*real)
                          : std::get<Size>(variable.value).example());
  }
}

void Recorder::noteKey(int64_t key, bool isFromDefaultGenerator) {
  if (!isFromDefaultGenerator) object("it draws from a generator other than the default one");
  // A checkpoint draws the same key again.
  keys_.emplace(key, int(keys_.size()));
}

void Recorder::noteUpload(const Value& value, int ordinal, std::span<const std::byte> bytes) {
  bool varies = std::exchange(uploadVaries_, false);
  if (!varies)
    signature_.add(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  recording_->uploads.push_back(
      {addValue(asData(value.node.get())->data), ordinal, {bytes.begin(), bytes.end()}, varies});
}

bool Recorder::isConstant(const Storage& storage) const {
  if (storage.owner() != work_ || !storage.ir_value) return false;
  std::vector<const ltc::Node*> waiting{storage.ir_value.node.get()};
  std::unordered_set<const ltc::Node*> seen;
  while (!waiting.empty()) {
    const auto* op = dynamic_cast<const OpNode*>(waiting.back());
    waiting.pop_back();
    if (!op) return false;
    for (const Variable& variable : op->call().variables)
      if (keyOf(variable)) return false;
    for (const ltc::Output& operand : op->operands())
      if (seen.insert(operand.node).second) waiting.push_back(operand.node);
  }
  return true;
}

void Recorder::noteRead(const Storage& storage, Cut cause) {
  signature_.add("read");
  // A fallback or a collective does more with a value than decide what to trace.
  if (cause != Cut::HostRead || !isConstant(storage)) object("it reads a value on the host");
}

void Recorder::noteGraph(int ordinal, const Trace& trace, std::span<const DataNode* const> inputs,
                         std::span<const Value> outputs) {
  if (!objection_.empty()) return;
  Recording::Graph& graph = recording_->graphs.emplace_back();
  graph.ordinal = ordinal;
  graph.site = currentOrigin().site;
  graph.trace = trace;
  for (const TracedOp*& call : graph.trace.calls) call = &graph.ops.emplace_back(*call);
  graph.structure = trace.structure();
  graph.variables = trace.variables();
  for (size_t place = 0; place < graph.variables.size(); ++place)
    if (std::optional<int> key = keyOf(graph.variables[place]))
      graph.keys.emplace_back(place, *key);
  for (const DataNode* input : inputs) graph.inputs.push_back(valueOf(*input));
  for (const Value& output : outputs)
    graph.outputs.push_back(addValue(asData(output.node.get())->data));
  graph.stores = takeStores();
}

Recording::StoredValue Recorder::storedIn(const Storage& storage) {
  const DataNode* node = asData(storage.ir_value.node.get());
  if (!node) return {Recording::kNone};
  return {valueOf(*node), node->shape()};
}

std::vector<Recording::Store> Recorder::takeStores() {
  std::vector<Recording::Store> stores;
  for (int number = 0; number < std::ssize(storedValues_); ++number) {
    Recording::Slot& slot = recording_->slots[number];
    c10::Storage held(slot.held.lock());
    if (!held) continue;
    const Storage& storage = Storage::of(held);
    if (storage.isLost() || storage.bytes != slot.bytes) object("it resizes or loses a tensor");
    if (storage.isLost() || !storage.contents().isSettled()) continue;
    Recording::StoredValue stored = storedIn(storage);
    if (std::exchange(storedValues_[number], stored.value) == stored.value) continue;
    slot.isWritten = true;
    stores.push_back({number, std::move(stored)});
  }
  return stores;
}

void Recorder::finish(const std::vector<at::Tensor>& results, const std::vector<at::Tensor>& held) {
  noteSite();
  auto lock = graphLock();
  runPending(Cut::Capture);
  claim(results);
  noteUse(results);
  stop();
  if (recording_->engine != engine()) object("it changes the backend");
  recording_->lastStores = takeStores();
  addResults(results);
  for (int number = 0; number < std::ssize(arguments_); ++number)
    if (std::optional<int> slot = slotOf(arguments_[number]))
      recording_->bindings.push_back(bindingOf(arguments_[number], number, *slot));
  for (const at::Tensor& tensor : held)
    if (std::optional<int> slot = slotOf(tensor))
      recording_->bindings.push_back(bindingOf(tensor, Recording::kNone, *slot));
  checkKeys();
}

void Recorder::addResults(const std::vector<at::Tensor>& results) {
  std::unordered_map<int64_t, int> places = slots_;
  for (const at::Tensor& result : results) {
    const Storage& storage = Storage::of(result);
    auto [place, isNew] = places.emplace(storage.unique_id, int(places.size()));
    if (isNew)
      recording_->newStorages.push_back({storage.bytes, storage.ordinal, storedIn(storage)});
    newStorages_.erase(storage.unique_id);
    recording_->results.push_back({place->second, TensorLayout(*result.unsafeGetTensorImpl())});
    if (!recording_->results.back().layout.isPlain) object("it returns a conjugate view");
  }
}

/// Drawing the keys again must leave the generator as the call left it.
void Recorder::checkKeys() {
  recording_->keys = int(keys_.size());
  bool isInOrder = true;
  for (int number = 0; number < recording_->keys; ++number) {
    auto key = keys_.find(drawKey(generatorAtStart_));
    isInOrder &= key != keys_.end() && key->second == number;
  }
  if (!isInOrder || !generatorAtStart_.get_state().equal(copyOfDefaultGenerator().get_state()))
    object("it seeds the generator, or draws on the host");
}

bool Recorder::leavesTensors() const {
  return std::ranges::any_of(newStorages_, [](const auto& each) { return !each.second.expired(); });
}

bool Recorder::writesOrReturns(const at::Tensor& tensor) const {
  std::optional<int> slot = slotOf(tensor);
  return slot && (recording_->slots[*slot].isWritten ||
                  std::ranges::count(recording_->results, *slot, &Recording::Result::storage));
}

}  // namespace lazuli::lazy
