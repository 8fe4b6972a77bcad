// Ops whose result shares its input's storage in eager.

#include <algorithm>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor reshaped(const Tensor& x, Shape shape) {
  auto isOpen = [](Size size) { return size.same(-1); };
  if (auto open = std::ranges::find_if(shape, isOpen); open != shape.end()) {
    *open = 1;
    require(numel(shape) > 0, "cannot infer a size of {}", shape);
    *open = x.numel() / numel(shape);
  }
  requireValid(shape);
  Tensor result = reshape(x, shape);
  optional<Shape> strides = reshapeStrides(x.shape, x.strides(), shape);
  return strides ? viewOf(x, result, *strides) : result;
}

Tensor permute(const Tensor& x, const Ints& dims) {
  Tensor result = transpose(x, dims);
  return viewOf(x, result, permuted(x.strides(), dims));
}

Tensor exchange(const Tensor& x, int64_t a, int64_t b) {
  Ints dims = range(0, x.rank());
  a = wrapDim(a, x.rank());
  b = wrapDim(b, x.rank());
  if (a != b) std::swap(dims[a], dims[b]);
  return permute(x, dims);
}

Tensor squeezeOnes(const Tensor& x, Ints dims) {
  // Not `!= 1`, which an export takes for a choice that leaves the result as it is.
  std::erase_if(dims, [&](int64_t dim) { return x.shape[dim] > 1 || x.shape[dim] < 1; });
  return reshaped(x, squeeze(x, dims).shape);
}

}  // namespace

LAZULI_OP("aten::alias aten::detach", (Tensor x)) { return viewOf(x, x, x.strides()); }

LAZULI_OP("aten::view aten::_unsafe_view aten::reshape", (Tensor x, Shape shape)) {
  return reshaped(x, shape);
}

LAZULI_OP("aten::unsqueeze", (Tensor x, int64_t dim)) {
  return reshaped(x, unsqueeze(x, wrapDim(dim, x.rank() + 1)).shape);
}

LAZULI_OP("aten::squeeze", (Tensor x)) { return squeezeOnes(x, range(0, x.rank())); }
LAZULI_OP("aten::squeeze.dim", (Tensor x, int64_t dim)) {
  return squeezeOnes(x, wrapDims({dim}, x.rank()));
}
LAZULI_OP("aten::squeeze.dims", (Tensor x, Ints dims)) {
  return squeezeOnes(x, wrapDims(dims, x.rank()));
}

LAZULI_IMPLICIT_OP("prims::squeeze", (Tensor x, Ints dims)) {
  return call("aten::squeeze.dims", {x, sizes(toShape(dims))})[0];
}

LAZULI_OP("aten::permute", (Tensor x, Ints dims)) {
  for (int64_t& dim : dims) dim = wrapDim(dim, x.rank());
  return permute(x, dims);
}

LAZULI_OP("aten::transpose.int", (Tensor x, int64_t a, int64_t b)) { return exchange(x, a, b); }

LAZULI_OP("aten::t", (Tensor x)) {
  require(x.rank() <= 2, "takes at most a matrix, not the shape {}", x.shape);
  return exchange(x, 0, -1);
}

LAZULI_IMPLICIT_OP("aten::broadcast_to", (Tensor x, Shape shape)) {
  return call("aten::expand", {x, sizes(shape), Tensor(false)})[0];
}

LAZULI_OP("aten::expand", (Tensor x, Shape shape, Ignored /*implicit*/)) {
  int64_t added = std::ssize(shape) - x.rank();
  require(added >= 0, "cannot broadcast {} to {}", x.shape, shape);
  Shape strides(added), own = x.strides();
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (shape[added + dim].same(-1)) shape[added + dim] = x.shape[dim];
    strides.push_back(shape[added + dim] == x.shape[dim] ? own[dim] : 0);
  }
  requireValid(shape);
  return viewOf(x, broadcast(x, shape), strides);
}

LAZULI_IMPLICIT_OP("aten::_reshape_alias", (Tensor x, Shape shape, Ignored /*strides*/)) {
  return reshaped(x, shape);
}

LAZULI_IMPLICIT_OP("aten::flatten.using_ints", (Tensor x, int64_t from, int64_t to)) {
  Shape shape = atLeastVector(x).shape;
  auto first = shape.begin() + wrapDim(from, x.rank()),
       last = shape.begin() + wrapDim(to, x.rank());
  require(first <= last, "cannot flatten from dimension {} to {}", from, to);
  *last = numel({first, last + 1});
  shape.erase(first, last);
  return reshaped(x, shape);
}

LAZULI_IMPLICIT_OP("aten::unflatten.int", (Tensor x, int64_t dim, Shape parts)) {
  Shape shape = atLeastVector(x).shape;
  shape.insert(shape.erase(shape.begin() + wrapDim(dim, x.rank())), parts.begin(), parts.end());
  return reshaped(x, shape);
}

/// The last dimension takes up a change of width. The low bytes come first.
LAZULI_IMPLICIT_OP("aten::view.dtype", (Tensor x, DType dtype)) {
  int64_t from = 8 * byteWidth(x.dtype), to = 8 * byteWidth(dtype), last = x.rank() - 1;
  require(category(dtype) && category(x.dtype) &&
              (from == to || (last >= 0 && x.shape[last] * from % to == 0)),
          "cannot see {} of shape {} as {}", x.dtype, x.shape, dtype);
  if (from == to) return likeOperands(map(Fn::Bitcast, {x}, dtype), {x});
  Tensor bits = map(Fn::Bitcast, {x}, integerLike(x.dtype));
  Shape shape = x.shape;
  shape[last] = shape[last] * from / to;
  Tensors parts;
  for (int64_t shift = 0; from > to && shift < from; shift += to)
    parts.push_back(unsqueeze(bits >> shift, last + 1).to(integerLike(dtype)));
  if (from > to) return map(Fn::Bitcast, {reshape(concat(parts, last + 1), shape)}, dtype);
  Tensor joined = 0;
  for (int64_t i = 0; i < to / from; ++i) {
    Tensor part = narrow(bits, last, i, shape[last], to / from).to(integerLike(dtype));
    joined = joined | (part & ((int64_t(1) << from) - 1)) << i * from;
  }
  return map(Fn::Bitcast, {joined}, dtype);
}

}  // namespace lazuli::ops
