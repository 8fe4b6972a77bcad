// Sparse gradients, as of an embedding. Such a tensor is PyTorch's own pair of dense ones, which
// are on the device. What optimizers do with it is restated in dense ops, and the rest falls back.

#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/_unique.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding_sparse_backward.h>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;
using c10::DispatchKey;

/// The CPU's kernels for these touch the two parts only through other ops.
constexpr const char* kBorrowed[] = {"_coalesced_",
                                     "_dimI",
                                     "_dimV",
                                     "_indices",
                                     "_nnz",
                                     "_sparse_coo_tensor_with_dims",
                                     "_sparse_coo_tensor_with_dims_and_tensors",
                                     "_values",
                                     "clone",
                                     "copy_",
                                     "copy_sparse_to_sparse_",
                                     "dense_dim",
                                     "div.Tensor",
                                     "div_.Tensor",
                                     "empty.memory_format",
                                     "empty_like",
                                     "indices",
                                     "is_coalesced",
                                     "neg",
                                     "neg_",
                                     "resize_as_sparse_",
                                     "sparse_dim",
                                     "sparse_resize_",
                                     "sparse_resize_and_clear_",
                                     "values",
                                     "zero_"};

void runAsOnCpu(const OperatorHandle& op, Stack* stack) {
  op.callBoxedForDispatchKey(DispatchKey::SparseCPU, *stack);
}

c10::List<std::optional<Tensor>> positionsIn(const Tensor& sparse) {
  c10::List<std::optional<Tensor>> positions;
  for (const Tensor& row : sparse._indices().unbind()) positions.push_back(row);
  return positions;
}

Tensor sparseLike(const Tensor& model, const Tensor& indices, const Tensor& values,
                  bool isCoalesced) {
  return at::_sparse_coo_tensor_unsafe(indices, values, model.sizes(),
                                       values.options().layout(at::kSparse))
      ._coalesced_(isCoalesced);
}

Tensor coalesce(const Tensor& x) {
  const Tensor indices = x._indices(), values = x._values();
  if (x._nnz() < 2 || x.sparse_dim() == 0)
    return sparseLike(x, indices.clone(), values.clone(), true);
  Tensor places = indices[0];
  for (int64_t dim = 1; dim < x.sparse_dim(); ++dim)
    places = places.mul(x.size(dim)).add(indices[dim]);
  auto [distinct, groups] = at::_unique(places, /*sorted=*/true, /*return_inverse=*/true);
  Ints shape = values.sizes().vec();
  shape[0] = distinct.size(0);
  return sparseLike(x, indices.new_zeros({x.sparse_dim(), shape[0]}).index_copy(1, groups, indices),
                    values.new_zeros(shape).index_add(0, groups, values), true);
}

Tensor underMask(const Tensor& x, const Tensor& mask) {
  TORCH_CHECK(x.sizes() == mask.sizes(),
              "sparse_mask(): operands have incompatible sizes; self has size ", x.sizes(),
              " but mask has size ", mask.sizes());
  return sparseLike(mask, mask._indices().clone(), x.to_dense().index(positionsIn(mask)),
                    mask.is_coalesced());
}

Tensor& addInPlace(Tensor& self, const Tensor& other, const at::Scalar& alpha) {
  TORCH_CHECK(other.is_sparse(),
              "add(sparse, dense) is not supported. Use add(dense, sparse) instead.");
  TORCH_CHECK(
      self.sizes() == other.sizes() && c10::canCast(other.scalar_type(), self.scalar_type()),
      "add: cannot add ", other.dtype(), " of shape ", other.sizes(), " to ", self.dtype(),
      " of shape ", self.sizes());
  const Tensor values = other._values().to(self.dtype()).mul(alpha);
  if (!self.is_sparse()) return self.index_put_(positionsIn(other), values, /*accumulate=*/true);
  return self.copy_(sparseLike(self, at::cat({self._indices(), other._indices()}, 1),
                               at::cat({self._values(), values}), false));
}

Tensor added(const Tensor& a, const Tensor& b, const at::Scalar& alpha) {
  Tensor total = a.to(c10::promoteTypes(a.scalar_type(), b.scalar_type())).clone();
  return addInPlace(total, b, alpha);
}

/// By one number, which is how optimizers and gradient clipping use it.
void scale(const OperatorHandle& op, Stack* stack) {
  const size_t count = op.schema().arguments().size();
  Tensor x = torch::jit::peek(*stack, 0, count).toTensor(),
         factor = torch::jit::peek(*stack, 1, count).toTensor();
  const Tensor out = !op.schema().is_mutable() ? Tensor()
                     : count == 2              ? x
                                               : stack->back().toTensor();
  if (!x.is_sparse()) std::swap(x, factor);
  if (!x.is_sparse() || factor.is_sparse() || factor.dim() > 0 ||
      (out.defined() && !out.is_same(x)))
    return fallBack(op, stack, "an operand is sparse");
  if (out.defined()) x._values().mul_(factor);
  torch::jit::drop(*stack, count);
  stack->emplace_back(out.defined() ? out
                                    : sparseLike(x, x._indices().clone(), x._values().mul(factor),
                                                 x.is_coalesced()));
}

Tensor densified(const Tensor& x, std::optional<at::ScalarType> dtype, std::optional<bool>) {
  TORCH_CHECK(!dtype, "dtype argument is not supported by sparse_to_dense");
  return added(x._values().new_zeros(x.sizes()), x, 1);
}

/// The dense gradient of a table with a row for each id, which are then the sparse one's values.
void bagGradient(const OperatorHandle& op, Stack* stack) {
  enum : uint8_t { kIds = 1, kRows = 6, kByFrequency, kMode, kSparse, kPadding = 11, kArguments };
  constexpr int64_t kLargest = 2;
  static const RecordedOp dense(op, *ops::findOp("aten::_embedding_bag_backward"), false);
  const auto given = std::span(*stack).last(kArguments);
  if (!given[kSparse].toBool() || given[kByFrequency].toBool() || given[kMode].toInt() == kLargest)
    return dense(op, stack);
  const Tensor ids = given[kIds].toTensor();
  const int64_t count = ids.numel(), rows = given[kRows].toInt(), padding = given[kPadding].toInt();
  given[kIds] = at::arange(count, ids.options()).masked_fill(ids.eq(padding), count);
  given[kRows] = count + 1, given[kSparse] = false, given[kPadding] = count;
  dense(op, stack);
  stack->back() = at::embedding_sparse_backward(stack->back().toTensor().narrow(0, 0, count), ids,
                                                rows, padding, false);
}

void fallBackWithSparse(const OperatorHandle& op, Stack* stack) {
  fallBack(op, stack, "an operand is sparse");
}

}  // namespace

Tensor moveSparse(const Tensor& x, c10::Device device) {
  return sparseLike(x, x._indices().to(device), x._values().to(device), x.is_coalesced());
}

void registerSparseOps() {
  torch::Library& aten = library("aten", DispatchKey::SparseLazy);
  for (const char* name : kBorrowed)
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<runAsOnCpu>());
  for (const char* name : {"mul.Tensor", "mul_.Tensor", "mul.out"})
    aten.impl(name, torch::CppFunction::makeFromBoxedFunction<scale>());
  aten.impl("_coalesce", coalesce).impl("sparse_mask", underMask).impl("_to_dense", densified);
  aten.impl("add.Tensor", added).impl("add_.Tensor", addInPlace);
  implementByHand("aten", "_embedding_bag_backward", 12,
                  c10::KernelFunction::makeFromBoxedFunction<bagGradient>());
  for (DispatchKey key : {DispatchKey::SparseLazy, DispatchKey::SparseCsrLazy})
    library("_", key).fallback(torch::CppFunction::makeFromBoxedFunction<fallBackWithSparse>());
}

}  // namespace lazuli::lazy
