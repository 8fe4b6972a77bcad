#include "lazy/pending_graph.h"

#include <ranges>

#include "lazy/functionalize.h"
#include "lazy/recorder.h"

namespace lazuli::lazy {

PendingGraph::PendingGraph(int ordinal) : ordinal_(ordinal) {
  for (std::shared_ptr<Storage>& storage : work_.changedStorages())
    if (storage->ordinal == ordinal && !storage->contents().isSettled())
      storages_.push_back(std::move(storage));
  for (const PendingCheck& check : work_.checks)
    if (check.ordinal == ordinal) checks_.push_back(check.op);
  for (const auto& storage : storages_) roots_.push_back(inMemoryOrder(storage->contents()));
  collect();
  for (const Value& root : roots_) trace_.outputs.push_back(numberOf(root));
  std::ranges::sort(trace_.outputs);
  trace_.outputs.erase(std::ranges::unique(trace_.outputs).begin(), trace_.outputs.end());
  assignRoles();
}

void PendingGraph::run() {
  std::vector<Argument> buffers;
  for (const DataNode* input : inputs_) buffers.emplace_back(onBackend(*input->data));
  std::vector<BufferPtr> results;
  runUnlocked([&] {
    results = engine_->run(ordinal_, trace_, std::move(buffers), currentOrigin().site).results;
  });
  for (const DataNode* input : inputs_) input->data->fresh = false;
  std::vector<Value> values(results.size());
  for (size_t i = 0; i < roots_.size(); ++i) {
    int output = outputOf(roots_[i]);
    if (!values[output])
      values[output] = dataValue(results[output], engine_, roots_[i].shape(), /*fresh=*/true);
    storages_[i]->assign(Contents::contiguous(values[output]));
  }
  std::erase_if(work_.checks, [&](const PendingCheck& check) { return check.ordinal == ordinal_; });
  // The graph may have written over the buffers in these.
  for (const auto& storage : work_.changedStorages())
    if (storage->ordinal == ordinal_) storage->forgetHistory();
  if (work_.recorder) work_.recorder->noteGraph(ordinal_, trace_, inputs_, values);
}

void PendingGraph::collect() {
  std::vector<const ltc::Node*> stack;
  for (const Value& root : roots_) stack.push_back(root.node.get());
  for (const auto& check : checks_) stack.push_back(check.get());
  while (!stack.empty()) {
    const ltc::Node* node = stack.back();
    stack.pop_back();
    if (asData(node) || !numbers_.emplace(node, 0).second) continue;
    ops_.push_back(static_cast<const OpNode*>(node));
    for (const ltc::Output& operand : node->operands()) stack.push_back(operand.node);
  }
  // The program's own order keeps memory as low as eager's.
  std::ranges::sort(ops_, {}, &OpNode::sequence);
  auto addInput = [&](const ltc::Node* node) {
    if (!asData(node) || !numbers_.emplace(node, int(inputs_.size())).second) return;
    inputs_.push_back(asData(node));
    trace_.inputs.push_back(typeOf(node->shape()));
  };
  for (const OpNode* op : ops_)
    for (const ltc::Output& operand : op->operands()) addInput(operand.node);
  int next = int(inputs_.size());
  for (const OpNode* op : ops_) {
    numbers_[op] = std::exchange(next, next + int(op->num_outputs()));
    trace_.calls.push_back(&op->call());
    for (const ltc::Output& operand : op->operands()) trace_.wiring.push_back(numberOf(operand));
  }
}

void PendingGraph::assignRoles() {
  // A buffer that is read under two dtypes is two inputs, and so cannot be given to either.
  std::unordered_map<const DeviceData*, int> donors;
  for (const DataNode* input : inputs_) {
    const DeviceData& data = *input->data;
    if (auto [entry, added] = donors.emplace(&data, int(trace_.roles.size())); !added)
      entry->second = -1;
    trace_.roles.push_back({.stable = data.holders > 0 && !data.fresh, .resident = true});
  }
  bool isAnyLeased = false;
  for (size_t i = 0; i < roots_.size(); ++i) {
    auto history = storages_[i]->history() | std::views::reverse;
    auto settled = std::ranges::find_if(history, &Contents::isSettled);
    auto donor = donors.find(settled == history.end() ? nullptr : settled->data());
    if (donor == donors.end() || donor->second < 0 || donor->first->holders > 0) continue;
    trace_.roles[donor->second].donatedTo = outputOf(roots_[i]);
    isAnyLeased |= donor->first->isLeasedToOthers();
  }
  // All or none, since each choice of donors is a graph of its own to compile.
  for (ArgumentRole& role : trace_.roles)
    if (isAnyLeased) role.donatedTo = -1;
}

BufferPtr PendingGraph::onBackend(DeviceData& data) const {
  BufferPtr buffer = data.buffer;
  if (data.maker == engine_) return buffer;
  runUnlocked([&] {
    std::vector<std::byte> bytes(buffer->size());
    buffer->read(0, bytes);
    buffer = engine_->backend().upload(ordinal_, bytes);
  });
  if (std::exchange(data.maker, engine_) != engine_) data.buffer = buffer;
  return data.buffer;
}

int PendingGraph::numberOf(const ltc::Output& output) const {
  return numbers_.at(output.node) + int(output.index);
}

int PendingGraph::outputOf(const Value& root) const {
  return int(std::ranges::lower_bound(trace_.outputs, numberOf(root)) - trace_.outputs.begin());
}

}  // namespace lazuli::lazy
