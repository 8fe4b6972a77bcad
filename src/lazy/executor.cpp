#include "lazy/executor.h"

#include <array>
#include <map>
#include <ranges>

#include "backend/counters.h"
#include "lazy/device.h"
#include "lazy/functionalize.h"
#include "lazy/placement.h"
#include "lazy/recovery.h"
#include "support/switches.h"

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

/// A device that has work pending. Those with checks come first, since what has run stays.
std::optional<int> busyDevice() {
  if (!pendingChecks().empty()) return pendingChecks()[0].ordinal;
  for (const auto& storage : Storage::changed())
    if (!storage->contents().isSettled()) return storage->ordinal;
  return {};
}

int64_t resultBytes(const OpNode* op) {
  int64_t bytes = 0;
  for (const ltc::Shape& shape : op->shapes())
    bytes += int64_t(shape.numel() * c10::elementSize(shape.scalar_type()));
  return bytes;
}

/// The part of the pending graph that the storages and checks of one device need. It holds those,
/// since a backend in Python may collect garbage.
class PendingGraph {
 public:
  explicit PendingGraph(int ordinal) : ordinal_(ordinal) {
    for (std::shared_ptr<Storage>& storage : Storage::changed())
      if (storage->ordinal == ordinal && !storage->contents().isSettled())
        storages_.push_back(std::move(storage));
    for (const PendingCheck& check : pendingChecks())
      if (check.ordinal == ordinal) checks_.push_back(check.op);
    for (const auto& storage : storages_) roots_.push_back(inMemoryOrder(storage->contents()));
    collect();
    for (const Value& root : roots_) trace_.outputs.push_back(numberOf(root));
    std::ranges::sort(trace_.outputs);
    trace_.outputs.erase(std::ranges::unique(trace_.outputs).begin(), trace_.outputs.end());
    assignRoles();
  }

  void run() {
    std::vector<Argument> buffers;
    for (const DataNode* input : inputs_)
      buffers.emplace_back(onCurrentBackend(*input->data, ordinal_));
    std::vector<BufferPtr> results =
        engine()->run(ordinal_, trace_, std::move(buffers), currentOrigin().site);
    for (const DataNode* input : inputs_) input->data->fresh = false;
    std::vector<Value> values(results.size());
    for (size_t i = 0; i < roots_.size(); ++i) {
      int output = outputOf(roots_[i]);
      if (!values[output])
        values[output] = dataValue(results[output], roots_[i].shape(), /*fresh=*/true);
      storages_[i]->assign(Contents::contiguous(values[output]));
    }
    std::erase_if(pendingChecks(),
                  [&](const PendingCheck& check) { return check.ordinal == ordinal_; });
    // The graph may have written over the buffers in these.
    for (const auto& storage : Storage::changed())
      if (storage->ordinal == ordinal_) storage->forgetHistory();
  }

  /// In the order of the program.
  const std::vector<const OpNode*>& ops() const { return ops_; }

 private:
  void collect() {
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
      auto history = storages_[i]->history() | std::views::reverse;
      auto settled = std::ranges::find_if(history, &Contents::isSettled);
      auto donor = donors.find(settled == history.end() ? nullptr : settled->data());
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

  int ordinal_;
  std::vector<std::shared_ptr<Storage>> storages_;
  std::vector<std::shared_ptr<const OpNode>> checks_;
  std::vector<Value> roots_;
  std::vector<const OpNode*> ops_;
  std::vector<const DataNode*> inputs_;
  std::unordered_map<const ltc::Node*, int> numbers_;  // of each node's first output
  Trace trace_;
};

/// The failures of one cut.
class Failures {
 public:
  /// Also takes back what the failure calls for.
  void add(const std::exception& error, const std::vector<const OpNode*>& ops, int ordinal) {
    const auto* check = dynamic_cast<const CheckError*>(&error);
    const OpNode* failed = culprit(error, ops);
    std::string message = error.what();
    if (SourceLine at = check && failed ? failed->call.source.caller : SourceLine(); at.file)
      message = std::format("{}:{}: {}", at.file, at.line, message);
    all_.try_emplace(failed ? failed->sequence : OpNode::created, message,
                     check && check->aboutIndex);
    if (failed)
      rollBackTo(*failed, ops, message);
    else
      rollBackDevice(ordinal, ops, message);
  }

  /// The first in the program's order comes first, and decides the type.
  void raise() const {
    if (all_.empty()) return;
    std::string text;
    for (const auto& [message, aboutIndex] : all_ | std::views::values)
      text += (text.empty() ? "" : "\n") + message;
    TORCH_CHECK_INDEX(!all_.begin()->second.second, text);
    TORCH_CHECK(false, text);
  }

 private:
  /// Memory runs out for a whole graph. Blaming its largest result spares the work before that,
  /// unless the rest does not fit either.
  const OpNode* culprit(const std::exception& error, const std::vector<const OpNode*>& ops) {
    if (const auto* check = dynamic_cast<const CheckError*>(&error))
      return check->origin >= 0 && check->origin < std::ssize(ops) ? ops[check->origin] : nullptr;
    bool lacksMemory = std::string_view(error.what()).starts_with("out of memory");
    if (!lacksMemory || ops.empty() || std::exchange(hasLackedMemory_, true)) return nullptr;
    return *std::ranges::max_element(ops, {}, resultBytes);
  }

  std::map<int64_t, std::pair<std::string, bool>> all_;  // whether each is about an index
  bool hasLackedMemory_ = false;
};

}  // namespace

void runPending(Cut cause) {
  auto lock = graphLock();
  engine()->requireIdle();
  uploadedBytes = 0;
  forgetFailures();
  // Before the graph, whose failure would cost the tensors their values.
  if (busyDevice()) requireValidSwitches();
  Failures failures;
  // What survives a failure is run at once, so that no second failure waits for the next step.
  while (std::optional<int> ordinal = busyDevice()) {
    count(kCuts[int(cause)].counter);
    logEvent({"cut", kCuts[int(cause)].cause, currentOrigin().site});
    PendingGraph graph(*ordinal);
    try {
      graph.run();
    } catch (const std::exception& error) {
      failures.add(error, graph.ops(), *ordinal);
    }
  }
  leaveStep();
  for (const auto& storage : Storage::changed()) storage->forgetHistory();
  failures.raise();
}

void settle(const Storage& storage, Cut cause) {
  auto hasOnlyChecksPending = [] { return !pendingChecks().empty() && Storage::changed().empty(); };
  if (!storage.contents().isSettled() || !storage.history().empty() || hasOnlyChecksPending())
    runPending(cause);
}

void beginOptimizerStep(int64_t parameters, bool runsChecks) {
  constexpr int64_t kMostOpsForParameter = 32;
  auto lock = graphLock();
  leaveStep();
  // The optimizer could not undo its step after an error from the middle of that.
  if (runsChecks && !pendingChecks().empty()) runPending(Cut::Step);
  if (OpNode::alive + parameters * kMostOpsForParameter > kMostPendingOps) runPending(Cut::Length);
  enterStep();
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
