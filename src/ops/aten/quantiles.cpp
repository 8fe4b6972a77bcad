// The element at a certain rank: medians, the kth value and the mode.

#include <functional>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The element, and its position, whose rank `choose` finds from the sorted values.
Results elementOfRank(const Tensor& x, int64_t over, bool keep,
                      const std::function<Tensor(const Tensor& sorted, int64_t dim)>& choose) {
  int64_t dim = wrapDim(over, x.rank());
  Tensor rows = atLeastVector(x);
  require(rows.shape[dim] != 0, "needs elements, but the shape is {}", x.shape);
  Tensor order = argsort(rows, dim, false, rows.shape[dim]);
  Shape shape = rows.shape;
  shape[dim] = 1;
  Tensor rank = full(shape, choose(gather(rows, elementsAt(order, dim)), dim), DType::Int64);
  Tensor place = gather(order, elementsAt(rank, dim));
  keep = keep && x.rank() > 0;
  return {finish(gather(rows, elementsAt(place, dim)), {dim}, keep), finish(place, {dim}, keep)};
}

Results median(const Tensor& x, int64_t over, bool keep, bool skipsNan) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return elementOfRank(x, over, keep, [&](const Tensor& sorted, int64_t dim) {
    // NaNs come last, and the first of them has the rank `numbers`.
    Tensor numbers = sum((~isNan(sorted)).to(DType::Int64), {dim}),
           middle = maximum(numbers - 1, 0) / 2;
    return skipsNan ? middle : where(numbers < sorted.shape[dim], numbers, middle);
  });
}

Tensor medianOfAll(const Tensor& x, bool skipsNan) {
  return x.numel() == 0 && isFloat(x.dtype) ? literal(kNan, x.dtype)
                                            : median(flat(x), 0, false, skipsNan)[0];
}

}  // namespace

LAZULI_OP("aten::median", (Tensor x)) { return medianOfAll(x, false); }
LAZULI_OP("aten::nanmedian", (Tensor x)) { return medianOfAll(x, true); }
LAZULI_OP("aten::median.dim", (Tensor x, int64_t dim, bool keep)) {
  return median(x, dim, keep, false);
}
LAZULI_OP("aten::nanmedian.dim", (Tensor x, int64_t dim, bool keep)) {
  return median(x, dim, keep, true);
}

LAZULI_OP("aten::kthvalue", (Tensor x, Size k, int64_t over, bool keep)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return elementOfRank(x, over, keep, [&](const Tensor& sorted, int64_t dim) {
    require(k >= 1 && k <= sorted.shape[dim], "cannot take element {} of {}", k, sorted.shape[dim]);
    return Tensor(k - 1);
  });
}

LAZULI_OP("aten::mode", (Tensor x, int64_t over, bool keep)) {
  // The end of the first of the longest runs.
  return elementOfRank(x, over, keep, [](const Tensor& sorted, int64_t dim) {
    Tensor rank = positions(sorted.shape, dim);
    Tensor length = rank - scan(Fn::Max, where(sorted != shifted(sorted, dim, 1, 0), rank, 0), dim);
    return call("aten::argmax", {length, Tensor(dim), Tensor(true)})[0];
  });
}

}  // namespace lazuli::ops
