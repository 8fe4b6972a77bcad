// Writing elements by index tensors.

#include <algorithm>

#include "ops/aten/indices.h"
#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// Where the elements of a source go.
struct Writes {
  Indexing indexing;
  Tensor source;
};

Writes toElements(const Tensor& x, int64_t dim, const Tensor& index, Tensor source) {
  Indexing indexing = elements(x, dim, index);
  if (source.weak) return {indexing, fitted(source, x.dtype)};
  if (isKnownZero(index.numel())) return {indexing, full({}, 0, source.dtype)};
  source = atLeastVector(source);
  require(std::ranges::equal(indexing.shape, source.shape, std::less_equal()),
          "the index {} is larger than the source {}", index.shape, source.shape);
  return {indexing, slice(source, Shape(source.rank()), indexing.shape, Shape(source.rank(), 1))};
}

Writes toSlices(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  Indexing indexing = slices(x, dim, indexVector(index));
  require(atLeastVector(source).shape == indexing.shape, "the source {} should have the shape {}",
          source.shape, indexing.shape);
  return {indexing, source};
}

Tensor written(const Tensor& x, const Writes& writes, optional<Fn> combine) {
  return reshape(scatter(atLeastVector(x), writes.indexing, writes.source, combine), x.shape);
}

Tensor reducedInto(const Tensor& x, Writes writes, const std::string& how, bool includesSelf) {
  require(writes.source.dtype == x.dtype, "the dtypes {} and {} differ", x.dtype,
          writes.source.dtype);
  require(how == "sum" || how == "prod" || how == "amax" || how == "amin" ||
              (how == "mean" && x.dtype != DType::Bool),
          "cannot reduce {} by {}", x.dtype, how);
  Fn fn = how == "prod" ? Fn::Mul : how == "amax" ? Fn::Max : how == "amin" ? Fn::Min : Fn::Add;
  Tensor start = includesSelf ? x : written(x, {writes.indexing, identityOf(fn, x.dtype)}, {});
  Tensor result = written(start, writes, fn);
  if (how != "mean") return result;
  Tensor counts =
      maximum(written(full(x.shape, includesSelf, x.dtype), {writes.indexing, 1}, Fn::Add), 1);
  return isFloat(x.dtype) ? result / counts : call("aten::floor_divide", {result, counts})[0];
}

/// `x[mask] = value` for one value, which needs no count of the mask's elements.
optional<Tensor> putUnderMask(const Tensor& x, const Indices& indices, const Tensor& values,
                              bool accumulate) {
  auto given = [](const optional<Tensor>& index) { return index.has_value(); };
  auto mask = std::ranges::find_if(indices, given);
  if (std::ranges::count_if(indices, given) != 1 || (*mask)->dtype != DType::Bool ||
      !values.numel().same(1))
    return {};
  int64_t first = mask - indices.begin();
  Shape shape = (*mask)->shape;
  require(first + std::ssize(shape) <= x.rank() &&
              std::equal(shape.begin(), shape.end(), x.shape.begin() + first) &&
              values.dtype == x.dtype,
          "a mask of shape {} needs a value of the same dtype and must fit the shape {}", shape,
          x.shape);
  shape.resize(x.rank() - first, 1);
  Tensor value = reshape(values, {});
  return likeOperands(where(reshape(**mask, shape), accumulate ? x + value : value, x), {x});
}

/// In `x[mask] = values` the values say how many the mask picks, unless they are broadcast.
optional<Size> countOfValues(const Tensor& x, const Indices& indices, const Tensor& values) {
  if (indices.size() != 1 || !indices[0] || values.rank() < 1 ||
      values.rank() != x.rank() - indices[0]->rank() + 1)
    return {};
  Size count = values.shape[0];
  return count.isConstant() && count > 1 ? optional(count) : std::nullopt;
}

Tensor indexPut(const Tensor& x, const Indices& indices, Tensor values, bool accumulate) {
  if (optional<Tensor> result = putUnderMask(x, indices, values, accumulate)) return *result;
  Indexing indexing =
      advanced(x, withoutMasks(x, indices, countOfValues(x, indices, values)), Negative::Wraps);
  while (values.rank() > std::ssize(indexing.shape)) values = squeeze(values, {0});
  return likeOperands(written(x, {indexing, values}, accumulate ? optional(Fn::Add) : std::nullopt),
                      {x});
}

}  // namespace

LAZULI_OP("aten::index_add", (Tensor x, int64_t dim, Tensor index, Tensor source, Scalar alpha)) {
  return written(x, toSlices(x, dim, index, source * fitted(alpha, source.dtype)), Fn::Add);
}

LAZULI_OP("aten::index_copy", (Tensor x, int64_t dim, Tensor index, Tensor source)) {
  return written(x, toSlices(x, dim, index, source), {});
}

LAZULI_OP("aten::index_reduce", (Tensor x, int64_t dim, Tensor index, Tensor source,
                                 std::string how, bool includesSelf)) {
  require(how != "sum", "does not add");
  return reducedInto(x, toSlices(x, dim, index, source), how, includesSelf);
}

LAZULI_OP("aten::index_fill.int_Scalar aten::index_fill.int_Tensor",
          (Tensor x, int64_t dim, Tensor index, Tensor value)) {
  require(value.rank() == 0, "fills with one value, not with the shape {}", value.shape);
  requireFit(value, x.dtype);
  return likeOperands(
      written(x, {slices(x, dim, indexVector(index), Negative::Wraps), value.to(x.dtype)}, {}),
      {x});
}

LAZULI_OP("aten::scatter.src aten::scatter.value",
          (Tensor x, int64_t dim, Tensor index, Tensor source)) {
  return written(x, toElements(x, dim, index, source), {});
}

LAZULI_OP("aten::scatter.reduce aten::scatter.value_reduce",
          (Tensor x, int64_t dim, Tensor index, Tensor source, std::string how)) {
  require(how == "add" || how == "multiply", "cannot reduce by {}", how);
  return written(x, toElements(x, dim, index, source), how == "add" ? Fn::Add : Fn::Mul);
}

LAZULI_OP("aten::scatter_add", (Tensor x, int64_t dim, Tensor index, Tensor source)) {
  return written(x, toElements(x, dim, index, source), Fn::Add);
}

LAZULI_OP("aten::scatter_reduce.two", (Tensor x, int64_t dim, Tensor index, Tensor source,
                                       std::string how, bool includesSelf)) {
  return reducedInto(x, toElements(x, dim, index, source), how, includesSelf);
}

LAZULI_OP("aten::put", (Tensor x, Tensor index, Tensor source, bool accumulate)) {
  Writes writes{flatElements(x, index), reshape(source, index.shape)};
  return likeOperands(
      reshape(written(flat(x), writes, accumulate ? optional(Fn::Add) : std::nullopt), x.shape),
      {x});
}

LAZULI_OP("aten::_unsafe_masked_index_put_accumulate",
          (Tensor x, Tensor mask, Indices indices, Tensor values)) {
  return x.numel() == 0 ? x : indexPut(x, clamped(x, indices), where(mask, values, false), true);
}

LAZULI_OP("aten::index_put aten::_unsafe_index_put",
          (Tensor x, Indices indices, Tensor values, bool accumulate)) {
  return indexPut(x, indices, values, accumulate);
}

LAZULI_OP("aten::_index_put_impl",
          (Tensor x, Indices indices, Tensor values, bool accumulate, Ignored /*unsafe*/)) {
  return indexPut(x, indices, values, accumulate);
}

}  // namespace lazuli::ops
