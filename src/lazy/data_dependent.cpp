// Ops whose result has a size that depends on the data. Each runs the graph to learn the size, and
// then records ops for that size.

#include <ATen/ExpandUtils.h>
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

using Three = std::tuple<Tensor, Tensor, Tensor>;

Three distinct(const Tensor& x, std::optional<int64_t> dim, bool sorts, bool wantsInverse,
               bool wantsCounts) {
  const Stack padded = callBelowAutograd("lazuli::padded_unique", {x, dim, sorts});
  const int64_t count = totalOf(padded[3].toTensor());
  auto first = [&](int result, int64_t along) {
    Tensor slices = padded[result].toTensor().movedim(along, 0).narrow(0, 0, count);
    return slices.clone(at::MemoryFormat::Contiguous).movedim(0, along);
  };
  const Tensor none = x.new_empty({0}, at::kLong);
  return {first(0, dim.value_or(0)), dim || wantsInverse ? padded[1].toTensor() : none,
          dim || wantsCounts ? first(2, 0) : none.clone()};
}

Three unique(const Tensor& x, bool /*sorted*/, bool wantsInverse, bool wantsCounts) {
  countCompiled("lazy::_unique2");
  return distinct(x, {}, /*sorts=*/true, wantsInverse, wantsCounts);
}

std::tuple<Tensor, Tensor> uniqueWithoutCounts(const Tensor& x, bool sorted, bool wantsInverse) {
  auto [values, inverse, counts] = unique(x, sorted, wantsInverse, false);
  return {values, inverse};
}

Three uniqueSlices(const Tensor& x, int64_t dim, bool /*sorted*/, bool wantsInverse,
                   bool wantsCounts) {
  countCompiled("lazy::unique_dim");
  return distinct(x, dim, /*sorts=*/true, wantsInverse, wantsCounts);
}

Three uniqueConsecutive(const Tensor& x, bool wantsInverse, bool wantsCounts,
                        std::optional<int64_t> dim) {
  countCompiled("lazy::unique_consecutive");
  return distinct(x, x.dim() == 0 && dim == 0 ? std::nullopt : dim, /*sorts=*/false, wantsInverse,
                  wantsCounts);
}

Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights, int64_t least) {
  TORCH_CHECK(least >= 0, "aten::bincount: cannot have ", least, " bins");
  countCompiled("lazy::bincount");
  const int64_t count = x.numel() ? std::max(totalOf(x.max().to(at::kLong)) + 1, least) : least;
  return callBelowAutograd("lazuli::sized_bincount", {x, weights, count})[0].toTensor();
}

/// Whether no kept position follows padding. `nn.TransformerEncoder` asks this of its mask.
bool isLeftAligned(const Tensor& x, const Tensor& isKept) {
  TORCH_CHECK(
      x.dim() == 3 && isKept.sizes() == x.sizes().slice(0, 2) && isKept.scalar_type() == at::kBool,
      "a batch of shape ", x.sizes(), " needs a mask of bools for its first two sizes");
  countCompiled("lazy::_nested_tensor_from_mask_left_aligned");
  return totalOf(isKept.slice(1, 1).gt(isKept.slice(1, 0, -1))) == 0;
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
  implementTyped("aten", "unique_dim", uniqueSlices);
  implementTyped("aten", "unique_consecutive", uniqueConsecutive);
  implementTyped("aten", "bincount", bincount);
  implementTyped("aten", "_nested_tensor_from_mask_left_aligned", isLeftAligned);
  library("lazuli").def(
      "padded_unique(Tensor x, int? dim, bool sorts) -> (Tensor, Tensor, Tensor, Tensor)");
  library("lazuli").def("sized_bincount(Tensor x, Tensor? weights, int count) -> Tensor");
  library("lazuli").def("nms_mask(Tensor boxes, float threshold) -> Tensor");
  implementTyped("torchvision", "nms", nms);
  implementByHand("aten", "repeat_interleave.Tensor", 2,
                  c10::KernelFunction::makeFromBoxedFunction<repeatInterleave>());
}

}  // namespace lazuli::lazy
