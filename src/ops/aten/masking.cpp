// Elements under a mask. A result whose size depends on the data is counted first.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// For each element of a flattened mask, the number of true ones before it.
Tensor ranks(const Tensor& mask) {
  Tensor ones = flat(mask).to(DType::Int64);
  return scan(Fn::Add, ones, 0) - ones;
}

}  // namespace

Tensor placesOf(const Tensor& vector) { return flat(call("aten::nonzero", {vector})[0]); }

LAZULI_OP("aten::nonzero_static", (Tensor x, Size count, int64_t fill)) {
  require(count >= 0, "cannot find {} elements", count);
  if (x.rank() == 0 || (x.rank() == 1 ? isKnownZero(x.numel()) : x.numel() == 0))
    return full({count, x.rank()}, fill, DType::Int64);
  // All that is not wanted goes to one spare place at the end.
  Tensor mask = flat(x.to(DType::Bool)), row = where(mask, minimum(ranks(mask), count), count);
  Tensor found =
      scatter(full({count + 1}, -1, DType::Int64), elementsAt(row, 0), iota(x.numel()), {});
  found = unsqueeze(narrow(found, 0, 0, count), 1);
  Tensors columns;
  Shape strides = contiguousStrides(x.shape);
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    Tensor passed = found / strides[dim];
    columns.push_back(where(found < 0, fill, dim == 0 ? passed : passed % x.shape[dim]));
  }
  return concat(columns, 1);
}

LAZULI_IMPLICIT_OP("aten::nonzero", (Tensor x)) {
  Size count = x.numel().same(0) ? 0 : dataSize(sumAll(x.to(DType::Bool).to(DType::Int64)));
  return inOrder(call("aten::nonzero_static", {x, Tensor(count), Tensor(-1)})[0], {1, 0});
}

LAZULI_IMPLICIT_OP("aten::masked_select", (Tensor x, Tensor mask)) {
  require(mask.dtype == DType::Bool, "the mask must be bool, not {}", mask.dtype);
  Shape shape = broadcastShapes(x.shape, mask.shape);
  return gather(flat(broadcast(x, shape)), elementsAt(placesOf(flat(broadcast(mask, shape))), 0));
}

LAZULI_OP("aten::masked_scatter", (Tensor x, Tensor given, Tensor source)) {
  require(x.dtype == source.dtype, "the dtypes {} and {} differ", x.dtype, source.dtype);
  Tensor mask = broadcast(given, broadcastShapes(x.shape, given.shape));
  Tensor places = reshape(ranks(mask), mask.shape);
  checkAll(~mask | (places < source.numel()), 0, "the source has too few elements", false);
  if (source.numel() == 0) return where(mask, x, x);
  return where(mask, gather(flat(source), {mask.shape, {-1}, {places}}), x);
}

LAZULI_IMPLICIT_OP("aten::masked_scatter_backward", (Tensor grad, Tensor given, Shape shape)) {
  // What the mask leaves out goes to one spare place at the end.
  Size count = numel(shape);
  Tensor mask = flat(broadcast(given, grad.shape)), places = where(mask, ranks(mask), count);
  return reshape(
      narrow(scatter(full({count + 1}, 0, grad.dtype), elementsAt(places, 0), flat(grad), {}), 0, 0,
             count),
      shape);
}

LAZULI_OP("aten::isin.Tensor_Tensor aten::isin.Tensor_Scalar aten::isin.Scalar_Tensor",
          (Tensor x, Tensor set, Ignored /*unique*/, bool invert)) {
  require(x.dtype != DType::Bool && set.dtype != DType::Bool, "is not defined for bool");
  DType dtype = resultType({x, set});
  Tensor hits = unsqueeze(x.to(dtype), x.rank()) == flat(set.to(dtype));
  return reshape(reduce(Fn::Max, hits, {x.rank()}), x.shape) ^ invert;
}

}  // namespace lazuli::ops
