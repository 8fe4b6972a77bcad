// Reading elements by index tensors.

#include "ops/aten/indices.h"
#include "ops/define.h"

namespace lazuli::ops {

LAZULI_OP("aten::index_select", (Tensor x, int64_t dim, Tensor index)) {
  Tensor result = gather(atLeastVector(x), slices(x, dim, indexVector(index)));
  return x.rank() == 0 ? reshape(result, {}) : result;
}

LAZULI_OP("aten::gather", (Tensor x, int64_t dim, Tensor index, Ignored /*sparseGrad*/)) {
  return reshape(gather(atLeastVector(x), elements(x, dim, index)), index.shape);
}

LAZULI_OP("aten::index.Tensor aten::_unsafe_index.Tensor", (Tensor x, Indices indices)) {
  Indexing indexing = advanced(x, withoutMasks(x, indices), Negative::Wraps);
  // Eager lays the result out as if the dimensions that `x` keeps were an element-wise operand.
  Tensor kept(indexing.shape, x.dtype);
  kept.layout.strides.resize(kept.rank());
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    if (indexing.follows[dim] >= 0) kept.layout.strides[indexing.follows[dim]] = x.strides()[dim];
  return likeOperands(gather(x, indexing), {kept});
}

LAZULI_OP("aten::take", (Tensor x, Tensor index)) {
  return gather(flat(x), flatElements(x, index));
}

LAZULI_OP("aten::_unsafe_masked_index", (Tensor x, Tensor mask, Indices indices, Scalar fill)) {
  Indexing indexing = advanced(x, clamped(x, indices), Negative::Wraps);
  return where(mask, x.numel() == 0 ? full(indexing.shape, fill, x.dtype) : gather(x, indexing),
               fill.to(x.dtype));
}

}  // namespace lazuli::ops
