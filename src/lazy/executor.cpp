#include "lazy/executor.h"

#include <array>

#include "backend/counters.h"
#include "lazy/device.h"
#include "lazy/functionalize.h"
#include "lazy/placement.h"

namespace lazuli::lazy {
namespace {

constexpr int64_t kMostPendingOps = 1 << 15;
constexpr size_t kMostUploadedBytes = size_t(1) << 30;
struct CutKind {
  const char *counter, *cause;
};
constexpr CutKind kCuts[] = {{"CutAtStep", "the end of a step"},
                             {"CutAtHostRead", "a value is read"},
                             {"CutAtDataDependentSize", "a size depends on the data"},
                             {"CutAtFallback", "a fallback"},
                             {"CutAtReinterpretation", "a storage changes its dtype or size"},
                             {"CutAtLength", "the graph grew too long; call mark_step"},
                             {"CutAtCollective", "a collective"}};

size_t uploadedBytes = 0;

const BufferPtr& onCurrentBackend(DeviceData& data, int ordinal) {
  if (data.maker == engine()) return data.buffer;
  std::vector<std::byte> bytes(data.buffer->size());
  data.buffer->read(0, bytes);
  data.buffer = engine()->backend().upload(ordinal, bytes);
  data.maker = engine();
  return data.buffer;
}

/// The part of the pending graph that the storages of one device need. It holds those, since a
/// backend in Python may collect garbage.
class PendingGraph {
 public:
  explicit PendingGraph(std::vector<std::shared_ptr<Storage>> storages)
      : storages_(std::move(storages)) {
    for (const auto& storage : storages_) roots_.push_back(inMemoryOrder(storage->contents()));
    collect();
    for (const Value& root : roots_) trace_.outputs.push_back(numberOf(root));
    std::ranges::sort(trace_.outputs);
    trace_.outputs.erase(std::ranges::unique(trace_.outputs).begin(), trace_.outputs.end());
    assignRoles();
  }

  void run() {
    int ordinal = storages_[0]->ordinal;
    std::vector<Argument> buffers;
    for (const DataNode* input : inputs_)
      buffers.emplace_back(onCurrentBackend(*input->data, ordinal));
    std::vector<BufferPtr> results =
        engine()->run(ordinal, trace_, std::move(buffers), currentOrigin().site);
    for (const DataNode* input : inputs_) input->data->fresh = false;
    std::vector<Value> values(results.size());
    for (size_t i = 0; i < roots_.size(); ++i) {
      int output = outputOf(roots_[i]);
      if (!values[output])
        values[output] = dataValue(results[output], roots_[i].shape(), /*fresh=*/true);
      storages_[i]->assign(Contents::contiguous(values[output]));
    }
  }

  /// The user's line for the op at position `origin`, as the start of a message.
  std::string locate(int64_t origin) const {
    SourceLine source = ops_[origin]->call.source.caller;
    return source.file ? std::format("{}:{}: ", source.file, source.line) : "";
  }

  /// Takes back what depends on the op at position `origin`, or on any op if that is empty.
  void rollBack(std::optional<int64_t> origin, const std::string& error) {
    int64_t failedAt = ops_.empty() ? 0 : ops_[origin.value_or(0)]->sequence;
    std::unordered_set<const ltc::Node*> tainted;
    for (const OpNode* op : ops_)
      if (!origin || op->sequence == failedAt ||
          std::ranges::any_of(op->operands(), [&](const ltc::Output& operand) {
            return tainted.contains(operand.node);
          }))
        tainted.insert(op);
    for (size_t i = 0; i < roots_.size(); ++i) {
      if (!tainted.contains(roots_[i].node.get())) continue;
      // Eager would have stopped at the failure, so later writes go even where they could be done.
      std::optional<Contents> kept;
      for (const Contents& earlier : storages_[i]->history())
        if (origin ? earlier.since <= failedAt || (!kept && earlier.value->operands().empty())
                   : earlier.isSettled())
          kept = earlier;
      storages_[i]->lose(error);
      if (kept) storages_[i]->assign(*kept);
    }
  }

 private:
  void collect() {
    std::vector<const ltc::Node*> stack;
    for (const Value& root : roots_) stack.push_back(root.node.get());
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
      if (!numbers_.emplace(node, int(inputs_.size())).second) return;
      inputs_.push_back(asData(node));
      trace_.inputs.push_back(typeOf(node->shape()));
    };
    for (const OpNode* op : ops_)
      for (const ltc::Output& operand : op->operands()) addInput(operand.node);
    int next = int(inputs_.size());
    for (const OpNode* op : ops_) {
      numbers_[op] = std::exchange(next, next + int(op->num_outputs()));
      trace_.calls.push_back(&op->call);
      for (const ltc::Output& operand : op->operands()) trace_.wiring.push_back(numberOf(operand));
    }
  }

  void assignRoles() {
    // A buffer that is read under two dtypes is two inputs, and so cannot be given to either.
    std::unordered_map<const DeviceData*, int> donors;
    for (const DataNode* input : inputs_) {
      const DeviceData& data = *input->data;
      if (auto [entry, added] = donors.emplace(&data, int(trace_.roles.size())); !added)
        entry->second = -1;
      trace_.roles.push_back({.stable = data.holders > 0 && !data.fresh});
    }
    for (size_t i = 0; i < roots_.size(); ++i) {
      const std::vector<Contents>& history = storages_[i]->history();
      auto donor = donors.find(history.empty() ? nullptr : history[0].data());
      if (donor != donors.end() && donor->second >= 0 && donor->first->holders == 0)
        trace_.roles[donor->second].donatedTo = outputOf(roots_[i]);
    }
  }

  int numberOf(const ltc::Output& output) const {
    return numbers_.at(output.node) + int(output.index);
  }
  int outputOf(const Value& root) const {
    return int(std::ranges::lower_bound(trace_.outputs, numberOf(root)) - trace_.outputs.begin());
  }

  std::vector<std::shared_ptr<Storage>> storages_;
  std::vector<Value> roots_;
  std::vector<const OpNode*> ops_;
  std::vector<const DataNode*> inputs_;
  std::unordered_map<const ltc::Node*, int> numbers_;  // of each node's first output
  Trace trace_;
};

}  // namespace

void runPending(Cut cause) {
  auto lock = graphLock();
  engine()->requireIdle();
  uploadedBytes = 0;
  std::string errors;
  bool aboutIndex = false;
  // What survives a failure is run at once, so that no second failure waits for the next step.
  for (auto storages = Storage::pending(); !storages.empty(); storages = Storage::pending()) {
    count(kCuts[int(cause)].counter);
    logEvent({"cut", kCuts[int(cause)].cause, currentOrigin().site});
    PendingGraph graph(std::move(storages));
    try {
      graph.run();
    } catch (const std::exception& error) {
      const auto* check = dynamic_cast<const CheckError*>(&error);
      std::string message = check ? graph.locate(check->origin) + error.what() : error.what();
      graph.rollBack(check ? std::optional(check->origin) : std::nullopt, message);
      if (errors.empty()) aboutIndex = check && check->aboutIndex;
      errors += (errors.empty() ? "" : "\n") + message;
    }
  }
  TORCH_CHECK_INDEX(!aboutIndex, errors);
  TORCH_CHECK(errors.empty(), errors);
}

void settle(const Storage& storage, Cut cause) {
  if (!storage.contents().isSettled()) runPending(cause);
}

void cutIfLong() {
  if (OpNode::alive > kMostPendingOps || uploadedBytes > kMostUploadedBytes)
    runPending(Cut::Length);
}

BufferPtr upload(int ordinal, std::span<const std::byte> bytes) {
  // Data that comes before any op, as a model's weights do, is not held up by a graph.
  uploadedBytes = OpNode::alive ? uploadedBytes + bytes.size() : 0;
  return engine()->backend().upload(ordinalOf(c10::Device(c10::kLazy, c10::DeviceIndex(ordinal))),
                                    bytes);
}

void selectEngine(GraphCache& next) {
  auto lock = graphLock();
  if (engine()) runPending(Cut::Step);
  currentEngine = &next;
  if (currentOrdinal >= next.deviceCount()) currentOrdinal = 0;
}

}  // namespace lazuli::lazy
