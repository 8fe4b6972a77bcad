// Sorting and searching.

#include "ops/aten/order.h"

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The first `count` values in order, and their positions.
Results firstInOrder(const Tensor& x, int64_t over, bool descending, optional<Size> count) {
  int64_t dim = wrapDim(over, x.rank());
  Tensor rows = atLeastVector(x);
  Tensor places = argsort(rows, dim, descending, count.value_or(rows.shape[dim]));
  Tensor values = gather(rows, elementsAt(places, dim));
  if (x.rank() == 0) return {reshape(values, {}), reshape(places, {})};
  if (count) return {values, places};
  return {likeOperands(values, {x}), likeOperands(places, {x})};
}

}  // namespace

Tensor searchSorted(const Tensor& sorted, const Tensor& values, bool right) {
  require(sorted.rank() == 1 ||
              (sorted.rank() > 1 && sorted.rank() == values.rank() &&
               std::equal(sorted.shape.begin(), sorted.shape.end() - 1, values.shape.begin())),
          "cannot search {} for {}", sorted.shape, values.shape);
  Ints follows = range(0, sorted.rank());
  follows.back() = -1;
  Size length = sorted.shape.back();
  int64_t step = 1;
  while (step <= length) step *= 2;
  Tensor count = full(values.shape, 0, DType::Int64);
  while (step /= 2) {
    Tensor next = count + step, last = gather(sorted, {values.shape, follows, {next - 1}});
    count = where((next <= length) & ~(right ? last > values : last >= values), next, count);
  }
  return count;
}

LAZULI_OP("aten::sort", (Tensor x, int64_t dim, bool descending)) {
  return firstInOrder(x, dim, descending, {});
}
LAZULI_OP("aten::sort.stable", (Tensor x, Ignored /*stable*/, int64_t dim, bool descending)) {
  return firstInOrder(x, dim, descending, {});
}
LAZULI_OP("aten::topk", (Tensor x, Size count, int64_t dim, bool largest, Ignored /*sorted*/)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return firstInOrder(x, dim, largest, count);
}

LAZULI_OP("aten::searchsorted.Tensor aten::searchsorted.Scalar",
          (Tensor sorted, Tensor values, bool narrowly, bool right, optional<std::string> side,
           optional<Tensor> sorter)) {
  require(!side || side == "right" || (side == "left" && !right), "takes one side");
  if (sorter) {
    require(sorter->shape == sorted.shape && sorter->dtype == DType::Int64,
            "the sorter must be int64 of shape {}", sorted.shape);
    sorted = call("aten::gather", {sorted, Tensor(-1), *sorter, {}})[0];
  }
  return searchSorted(sorted, values, right || side == "right")
      .to(narrowly ? DType::Int32 : DType::Int64);
}
LAZULI_OP("aten::bucketize.Tensor aten::bucketize.Scalar",
          (Tensor values, Tensor sorted, bool narrowly, bool right)) {
  require(sorted.rank() == 1, "the boundaries must be a vector, not of shape {}", sorted.shape);
  return searchSorted(sorted, values, right).to(narrowly ? DType::Int32 : DType::Int64);
}

LAZULI_OP("aten::repeat_interleave.Tensor", (Tensor given, optional<Size> total)) {
  if (!total) total = dataSize(sumAll(given.to(DType::Int64)));
  require(*total >= 0 && given.rank() == 1 &&
              (given.dtype == DType::Int64 || given.dtype == DType::Int32),
          "needs a vector of counts");
  Tensor counts = given.to(DType::Int64);
  checkAll(counts >= 0, counts, "cannot repeat {} times", false);
  checkAll(sumAll(counts) == *total, sumAll(counts), "the output size should be {}", false);
  return searchSorted(scan(Fn::Add, counts, 0), iota(*total), true).to(given.dtype);
}

}  // namespace lazuli::ops
