#include <algorithm>
#include <utility>

#include "backends/cpu/plan/entry.h"

namespace lazuli::cpu {
namespace {

/// Lets the contraction write where the epilogue will, so that its own result takes no memory.
void shareResultSlot(Kernel& epilogue, MatrixSlot& result,
                     const std::vector<runtime::Slot>& slots) {
  const Affine& at = std::ranges::find(epilogue.nodes, result.slot, &Node::slot)->at;
  auto heir = std::ranges::find_if(epilogue.stores, [&](const Store& store) {
    return store.at.same(at) && epilogue.nodes[store.value].dtype == DType::Float32 &&
           slots[store.slot].bytes.same(slots[result.slot].bytes);
  });
  if (heir == epilogue.stores.end()) return;
  for (Node& node : epilogue.nodes)
    if (node.slot == result.slot) node.slot = heir->slot;
  result.slot = heir->slot;
}

/// Gives the distance between the rows of a piece, which has all columns or a strip of them.
int64_t readFromScratch(Kernel& epilogue, const MatrixSlot& result, bool hasAllColumns) {
  const int64_t columns = result.columns.example(),
                rowStride = hasAllColumns ? columns : runtime::Epilogue::kWidest;
  for (Node& node : epilogue.nodes)
    for (Size& stride : node.at.strides)
      if (std::optional<Size> rows = stride.dividedExactly(columns);
          rows && node.slot == result.slot)
        stride = *rows * rowStride;
  return rowStride;
}

}  // namespace

void attachEpilogues(std::vector<Entry>& entries, const std::vector<runtime::Slot>& slots,
                     const std::vector<int>& donors) {
  std::vector<const Entry*> lastReader(slots.size());
  for (const Entry& entry : entries)
    for (int slot : entry.reads) lastReader[slot] = &entry;
  auto isOutput = [&](int slot) { return slots[slot].kind == runtime::Slot::Output; };
  // An epilogue overwrites no input, so a weight's update stays a kernel of its own.
  auto hasDonor = [&](int slot) { return isOutput(slot) && donors[slots[slot].index] >= 0; };

  Entry* open = nullptr;  // the latest contraction, if only other kernels have come since
  for (Entry& entry : entries) {
    if (!entry.kernel) open = entry.contraction ? &entry : nullptr;
    if (!entry.kernel || !open || !std::ranges::count(entry.reads, open->writes[0])) continue;
    Entry& host = *std::exchange(open, nullptr);
    if (!entry.fusable || std::ranges::any_of(entry.writes, hasDonor)) continue;
    MatrixSlot& result = *host.contraction;
    std::optional<Kernel> epilogue = asEpilogue(*entry.kernel, result);
    if (!epilogue) continue;
    if (lastReader[result.slot] == &entry && !isOutput(result.slot)) {
      if (const auto* quantized = std::get_if<runtime::QuantizedContraction>(&*host.action))
        entry.scratchStride = readFromScratch(*epilogue, result, quantized->isDepthwise);
      else
        shareResultSlot(*epilogue, result, slots);
    }
    entry.setKernel(std::move(*epilogue));
    entry.reads.insert(entry.reads.end(), host.reads.begin(), host.reads.end());
    if (!std::ranges::count(entry.writes, result.slot)) entry.writes.push_back(result.slot);
    entry.addName(std::exchange(entry.provenance, host.provenance).name);
    entry.action = std::move(host.action);
    entry.contraction = std::exchange(host, {}).contraction;
  }
  std::erase_if(entries,
                [](const Entry& entry) { return entry.writes.empty() && !entry.canFail(); });
}

}  // namespace lazuli::cpu
