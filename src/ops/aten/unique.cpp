// Distinct elements or slices.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Ints withFirst(int64_t dim, int64_t rank) {
  Ints order = range(0, rank);
  std::rotate(order.begin(), order.begin() + dim, order.begin() + dim + 1);
  return order;
}

Tensor rowsAt(const Tensor& rows, const Tensor& places) {
  return gather(rows, {{places.shape[0], rows.shape[1]}, {-1, 1}, {unsqueeze(places, 1)}});
}

/// A stable sort by each column in turn, from the last.
Tensor orderOfRows(const Tensor& rows) {
  const Size count = rows.shape[0], width = rows.shape[1];
  if (width.same(1)) return argsort(flat(rows), 0, false, count);
  const Tensor columns = transposed(rows);
  return countedLoop(width, {true, iota(count)}, [&](const Tensor& turn, const Tensors& now) {
    Tensor keys = gather(rowAt(columns, width - 1 - turn), elementsAt(now[1], 0));
    return Tensors{true, gather(now[1], elementsAt(argsort(keys, 0, false, count), 0))};
  })[1];
}

Results distinct(const Tensor& x, optional<int64_t> dim, bool sorts, bool wantsInverse,
                 bool wantsCounts) {
  Results padded = call("lazuli::padded_unique", {x, optional<Tensor>(dim), Tensor(sorts)});
  const Size count = x.numel().same(0) ? 0 : dataSize(padded[3]);
  const Tensor none = full({0}, 0, DType::Int64);
  const int64_t along = dim ? wrapDim(*dim, x.rank()) : 0;
  return {inOrder(narrow(padded[0], along, 0, count), withFirst(along, padded[0].rank())),
          dim || wantsInverse ? padded[1] : none,
          dim || wantsCounts ? narrow(padded[2], 0, 0, count) : none};
}

}  // namespace

/// The values, the inverse and the counts with room for all, and then how many are distinct.
/// Without `sorts`, only neighbours count as one.
LAZULI_OP("lazuli::padded_unique", (Tensor x, optional<int64_t> over, bool sorts)) {
  const int64_t dim = over ? wrapDim(*over, x.rank()) : 0;
  const Tensor whole = over ? x : flat(x);
  const Size count = whole.size(dim);
  const Ints first = withFirst(dim, whole.rank());
  const Tensor turned = transpose(whole, first), index = iota(count);
  const Size width = numel({turned.shape.begin() + 1, turned.shape.end()});
  require(width > 0, "has no slices to compare in the shape {}", x.shape);
  const Shape inverseShape = over ? Shape{count} : x.shape;
  if (isKnownZero(count))
    return {whole, reshape(index, inverseShape), index, full({}, 0, DType::Int64)};

  const Tensor rows = reshape(turned, {count, width}), order = sorts ? orderOfRows(rows) : index;
  const Tensor sorted = rowsAt(rows, order);
  const Tensor begins =
      ((index == 0) | flat(reduce(Fn::Max, sorted != rowsAt(sorted, index - 1), {1})))
          .to(DType::Int64);
  const Indexing groups = elementsAt(scan(Fn::Add, begins, 0) - 1, 0);
  const Tensor counts = scatter(index * 0, groups, 1, Fn::Add);
  const Tensor values = rowsAt(sorted, scan(Fn::Add, counts, 0) - counts);
  return {transpose(reshape(values, turned.shape), inversePermutation(first)),
          reshape(scatter(index, elementsAt(order, 0), groups.indices[0], {}), inverseShape),
          counts, sumAll(begins)};
}

LAZULI_IMPLICIT_OP("aten::_unique2",
                   (Tensor x, Ignored /*sorted*/, bool wantsInverse, bool wantsCounts)) {
  return distinct(x, {}, /*sorts=*/true, wantsInverse, wantsCounts);
}

LAZULI_IMPLICIT_OP("aten::_unique", (Tensor x, Ignored /*sorted*/, bool wantsInverse)) {
  Results results = distinct(x, {}, /*sorts=*/true, wantsInverse, false);
  return {results[0], results[1]};
}

LAZULI_IMPLICIT_OP("aten::unique_dim", (Tensor x, int64_t dim, Ignored /*sorted*/,
                                        bool wantsInverse, bool wantsCounts)) {
  return distinct(x, dim, /*sorts=*/true, wantsInverse, wantsCounts);
}

LAZULI_IMPLICIT_OP("aten::unique_consecutive",
                   (Tensor x, bool wantsInverse, bool wantsCounts, optional<int64_t> dim)) {
  // Eager takes a single number for a vector.
  if (x.rank() == 0 && dim == 0) dim.reset();
  return distinct(x, dim, /*sorts=*/false, wantsInverse, wantsCounts);
}

}  // namespace lazuli::ops
