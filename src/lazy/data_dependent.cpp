// Ops whose result has a size that depends on the data. Each runs the graph to learn the size, and
// then records ops for that size.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/nonzero_static.h>
#include <ATen/ops/repeat_interleave.h>

#include "lazy/kernels.h"
#include "lazy/transfer.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;

int64_t totalOf(const Tensor& counts) {
  return counts.numel() ? download(counts.sum(), Cut::DataDependentSize).item<int64_t>() : 0;
}

/// A row of positions for each dimension.
Tensor positionsOf(const Tensor& x) {
  if (!x.is_lazy()) return x.nonzero().t();
  return at::nonzero_static(x, totalOf(x.to(at::kBool))).t().contiguous();
}

Tensor nonzero(const Tensor& x) {
  countCompiled("lazy::nonzero");
  return positionsOf(x).t();
}

Tensor maskedSelect(const Tensor& x, const Tensor& mask) {
  TORCH_CHECK(mask.scalar_type() == at::kBool, "aten::masked_select: the mask must be bool");
  countCompiled("lazy::masked_select");
  auto [values, flags] = at::expand_outplace(x, mask);
  return values->reshape(-1).index_select(0, positionsOf(flags->reshape(-1))[0]);
}

std::tuple<Tensor, Tensor, Tensor> unique(const Tensor& x, bool /*sorted*/, bool wantsInverse,
                                          bool wantsCounts) {
  countCompiled("lazy::_unique2");
  auto [sorted, order] = x.reshape(-1).sort();
  Tensor first = sorted.slice(0, 0, 1).new_ones({std::min<int64_t>(x.numel(), 1)}, at::kBool);
  Tensor begins = at::cat({first, sorted.slice(0, 1).ne(sorted.slice(0, 0, -1))});
  Tensor starts = positionsOf(begins)[0], inverse = order.new_empty({0}),
         counts = order.new_empty({0});
  if (wantsInverse) inverse = order.scatter(0, order, begins.cumsum(0).sub(1)).view(x.sizes());
  if (wantsCounts && x.numel())
    counts = at::cat({starts.slice(0, 1), starts.new_full({1}, x.numel())}).sub(starts);
  return {sorted.index_select(0, starts), inverse, counts};
}

std::tuple<Tensor, Tensor> uniqueWithoutCounts(const Tensor& x, bool sorted, bool wantsInverse) {
  auto [values, inverse, counts] = unique(x, sorted, wantsInverse, false);
  return {values, inverse};
}

void repeatInterleave(const OperatorHandle& op, Stack* stack) {
  static const RecordedOp sized(op, *ops::findOp("aten::repeat_interleave.Tensor"), false);
  const Tensor& counts = torch::jit::peek(*stack, 0, 2).toTensor();
  if (stack->back().isNone()) stack->back() = totalOf(counts.to(at::kLong));
  sized(op, stack);
}

Tensor nms(const Tensor& boxes, const Tensor& scores, double threshold) {
  TORCH_CHECK(boxes.dim() == 2 && boxes.size(1) == 4 &&
                  scores.sizes() == boxes.sizes().slice(0, 1) && boxes.dtype() == scores.dtype(),
              "torchvision::nms: needs boxes of shape [n, 4] and n scores of the same dtype, not ",
              boxes.sizes(), " and ", scores.sizes());
  countCompiled("lazy::nms");
  static const auto mask = c10::Dispatcher::singleton()
                               .findSchemaOrThrow("lazuli::nms_mask", "")
                               .typed<Tensor(const Tensor&, double)>();
  Tensor order = scores.argsort(/*stable=*/true, 0, /*descending=*/true);
  return maskedSelect(order, mask.call(boxes.detach().index_select(0, order), threshold));
}

template <typename Result, typename... Arguments>
void implementTyped(const char* space, const char* name, Result (*kernel)(Arguments...)) {
  implementByHand(space, name, sizeof...(Arguments),
                  c10::KernelFunction::makeFromUnboxedRuntimeFunction(kernel));
}

}  // namespace

void replaceMasks(const OperatorHandle& op, Stack& stack) {
  auto arguments = std::span(stack).last(op.schema().arguments().size());
  const Tensor& x = arguments[0].toTensor();
  std::vector<Tensor> indices;
  for (const c10::IValue& index : arguments[1].toListRef())
    indices.push_back(index.toOptional<Tensor>().value_or(Tensor()));
  auto isMask = [](const Tensor& index) {
    return index.defined() &&
           (index.scalar_type() == at::kBool || index.scalar_type() == at::kByte);
  };
  auto mask = std::ranges::find_if(indices, isMask);
  if (mask == indices.end()) return;
  // One value under one mask is a `where`.
  if (op.schema().name() != "aten::index" && arguments[2].toTensor().numel() == 1 &&
      mask->scalar_type() == at::kBool && std::ranges::count_if(indices, &Tensor::defined) == 1)
    return;
  c10::List<std::optional<Tensor>> replaced;
  for (const Tensor& index : indices) {
    if (!isMask(index)) {
      replaced.push_back(index.defined() ? std::optional(index) : std::nullopt);
      continue;
    }
    auto dim = int64_t(replaced.size());
    TORCH_CHECK_INDEX(
        dim + index.dim() <= x.dim() && x.sizes().slice(dim, index.dim()) == index.sizes(),
        op.schema().name(), ": the shape of the mask ", index.sizes(),
        " does not match that of the tensor ", x.sizes(), " at dimension ", dim);
    for (const Tensor& positions : positionsOf(index).unbind()) replaced.push_back(positions);
  }
  arguments[1] = replaced;
}

void registerDataDependentOps() {
  implementTyped("aten", "nonzero", nonzero);
  implementTyped("aten", "masked_select", maskedSelect);
  implementTyped("aten", "_unique", uniqueWithoutCounts);
  implementTyped("aten", "_unique2", unique);
  library("lazuli").def("nms_mask(Tensor boxes, float threshold) -> Tensor");
  implementTyped("torchvision", "nms", nms);
  implementByHand("aten", "repeat_interleave.Tensor", 2,
                  c10::KernelFunction::makeFromBoxedFunction<repeatInterleave>());
}

}  // namespace lazuli::lazy
