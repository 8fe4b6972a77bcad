// `torch.stack([rows[i] for i in order])`, where the rows are views of a few tensors. As slices,
// each order would be a graph of its own. So the order goes to the device as data.

#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include <map>

#include "lazy/kernels.h"
#include "lazy/storage.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;

int64_t rowsInStorage(const Tensor& row) { return int64_t(row.storage().nbytes() / row.nbytes()); }

bool isRowLike(const Tensor& part, const Tensor& first) {
  return part.device() == first.device() && part.dtype() == first.dtype() &&
         part.sizes() == first.sizes() && part.is_contiguous() && !part.is_conj() &&
         !part.is_neg() && part.storage_offset() % part.numel() == 0;
}

/// Undefined if the parts are not such rows.
Tensor gatherRows(const std::vector<Tensor>& parts) {
  constexpr size_t kFewestRows = 3;
  if (parts.size() < kFewestRows || !parts[0].is_lazy() || parts[0].numel() == 0) return {};
  // In the order in which they were made, which does not depend on that of the rows.
  std::map<int64_t, std::pair<Tensor, int64_t>> sources;
  for (const Tensor& part : parts) {
    if (!isRowLike(part, parts[0])) return {};
    sources.try_emplace(Storage::of(part).unique_id, part, 0);
  }
  int64_t total = 0;
  for (auto& [id, source] : sources)
    source.second = std::exchange(total, total + rowsInStorage(source.first));
  // Joining the sources must cost no more than the result does.
  if (sources.size() == parts.size() || (sources.size() > 1 && total > 2 * std::ssize(parts)))
    return {};

  const int64_t width = parts[0].numel();
  std::vector<Tensor> tables;
  for (const auto& [id, source] : sources)
    tables.push_back(source.first.as_strided({rowsInStorage(source.first), width}, {width, 1}, 0));
  Ints order;
  for (const Tensor& part : parts)
    order.push_back(sources.at(Storage::of(part).unique_id).second + part.storage_offset() / width);
  return (tables.size() == 1 ? tables[0] : at::cat(tables))
      .index_select(0, at::tensor(order).to(parts[0].device()));
}

void stackOrGather(const OperatorHandle& op, Stack* stack) {
  static const RecordedOp bySlices(op, *ops::findOp("aten::stack"), false);
  const std::vector<Tensor> parts = torch::jit::peek(*stack, 0, 2).toTensorVector();
  const int64_t dim = stack->back().toInt();
  const bool isOutermost = !parts.empty() && (dim == 0 || dim == -1 - parts[0].dim());
  const Tensor rows = isOutermost ? gatherRows(parts) : Tensor();
  if (!rows.defined()) return bySlices(op, stack);
  Ints shape = parts[0].sizes().vec();
  shape.insert(shape.begin(), std::ssize(parts));
  countCompiled("lazy::stack");
  torch::jit::drop(*stack, 2);
  stack->emplace_back(rows.view(shape));
}

}  // namespace

void registerStackedRows() {
  implementByHand("aten", "stack", 2, c10::KernelFunction::makeFromBoxedFunction<stackOrGather>());
}

}  // namespace lazuli::lazy
