// Reading and writing elements by index tensors.

#include <algorithm>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

enum class Negative : uint8_t { Wraps, Fails };

Tensor checkedIndex(const Tensor& index, Size extent, Negative negative) {
  require(index.dtype == DType::Int64 || index.dtype == DType::Int32,
          "an index must be int64 or int32, not {}", index.dtype);
  Tensor wide = index.to(DType::Int64);
  Tensor place = negative == Negative::Wraps ? where(wide < 0, wide + extent, wide) : wide;
  std::string size = extent.isConstant() ? std::format(" for size {}", extent) : "";
  checkAll((place >= 0) & (place < extent), wide, "index {} is out of range" + size, true);
  return place;
}

/// A mask stands for the positions of its true elements, along each of its dimensions.
std::vector<optional<Tensor>> withoutMasks(const Tensor& x,
                                           const std::vector<optional<Tensor>>& given) {
  std::vector<optional<Tensor>> indices;
  for (const optional<Tensor>& index : given) {
    if (!index || index->dtype != DType::Bool) {
      indices.push_back(index);
      continue;
    }
    require(index->rank() > 0 && std::ssize(indices) + index->rank() <= x.rank() &&
                std::equal(index->shape.begin(), index->shape.end(),
                           x.shape.begin() + std::ssize(indices)),
            "a mask of shape {} does not fit the shape {}", index->shape, x.shape);
    Tensor places = call("aten::nonzero", {*index})[0];
    for (int64_t dim = 0; dim < index->rank(); ++dim)
      indices.emplace_back(flat(narrow(places, 1, dim, 1)));
  }
  return indices;
}

/// `x[indices]`, where a missing index stands for `:`.
Indexing advanced(const Tensor& x, std::vector<optional<Tensor>> indices, Negative negative) {
  require(std::ssize(indices) <= x.rank(), "too many indices for the shape {}", x.shape);
  indices.resize(x.rank());
  Shape picked;
  Ints indexed;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (!indices[dim]) continue;
    picked = broadcastShapes(picked, indices[dim]->shape);
    indexed.push_back(dim);
  }
  require(!indexed.empty(), "needs an index");
  // The indices' dimensions stay in place if they are neighbours, and otherwise go to the front.
  int64_t at = indexed.back() - indexed[0] + 1 == std::ssize(indexed) ? indexed[0] : 0;
  int64_t trailing = x.rank() - std::ssize(indexed) - at;
  Indexing indexing;
  for (int64_t dim = 0; dim < x.rank(); ++dim) {
    if (dim == at) indexing.shape.insert(indexing.shape.end(), picked.begin(), picked.end());
    indexing.follows.push_back(indices[dim] ? -1 : std::ssize(indexing.shape));
    if (!indices[dim]) {
      indexing.shape.push_back(x.shape[dim]);
      continue;
    }
    Shape shape = indices[dim]->shape;
    shape.resize(shape.size() + trailing, 1);
    indexing.indices.push_back(reshape(checkedIndex(*indices[dim], x.shape[dim], negative), shape));
  }
  return indexing;
}

/// Whole slices along one dimension, as in `index_select`.
Indexing slices(const Tensor& x, int64_t dim, const Tensor& index,
                Negative negative = Negative::Fails) {
  std::vector<optional<Tensor>> indices(wrapDim(dim, x.rank()));
  indices.emplace_back(index);
  return advanced(atLeastVector(x), indices, negative);
}

Tensor indexVector(const Tensor& index) {
  require(index.rank() <= 1, "the index must be a vector, not of shape {}", index.shape);
  return atLeastVector(index);
}

/// Single elements along one dimension, as in `gather`.
Indexing elements(const Tensor& x, int64_t dim, const Tensor& index) {
  Tensor table = atLeastVector(x), places = atLeastVector(index);
  require(table.rank() == places.rank(), "the index {} and the tensor {} differ in rank",
          index.shape, x.shape);
  dim = wrapDim(dim, x.rank());
  return elementsAt(checkedIndex(places, table.shape[dim], Negative::Fails), dim);
}

Tensor put(const Tensor& x, const Indexing& indexing, const Tensor& source, optional<Fn> combine) {
  return likeOperands(reshape(scatter(atLeastVector(x), indexing, source, combine), x.shape), {x});
}

Tensor putElements(const Tensor& x, int64_t dim, const Tensor& index, Tensor source,
                   optional<Fn> combine) {
  Indexing indexing = elements(x, dim, index);
  if (!source.weak) {
    source = atLeastVector(source);
    require(std::ranges::equal(indexing.shape, source.shape, std::less_equal()),
            "the index {} is larger than the source {}", index.shape, source.shape);
    source = slice(source, Shape(source.rank()), indexing.shape, Shape(source.rank(), 1));
  }
  return inOrder(put(x, indexing, source, combine), range(0, x.rank()));
}

Tensor putSlices(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                 optional<Fn> combine) {
  Indexing indexing = slices(x, dim, indexVector(index));
  require(atLeastVector(source).shape == indexing.shape, "the source {} should have the shape {}",
          source.shape, indexing.shape);
  return inOrder(put(x, indexing, source, combine), range(0, x.rank()));
}

/// `x[mask] = value` for one value, which needs no count of the mask's elements.
optional<Tensor> putUnderMask(const Tensor& x, const std::vector<optional<Tensor>>& indices,
                              const Tensor& values, bool accumulate) {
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

Tensor indexPut(const Tensor& x, const std::vector<optional<Tensor>>& indices, Tensor values,
                bool accumulate) {
  if (optional<Tensor> result = putUnderMask(x, indices, values, accumulate)) return *result;
  Indexing indexing = advanced(x, withoutMasks(x, indices), Negative::Wraps);
  while (values.rank() > std::ssize(indexing.shape)) values = squeeze(values, {0});
  return put(x, indexing, values, accumulate ? optional(Fn::Add) : std::nullopt);
}

}  // namespace

LAZULI_OP("aten::embedding", (Tensor weight, Tensor ids, Ignored /*padding*/,
                              Ignored /*byFrequency*/, Ignored /*sparse*/)) {
  require(weight.rank() == 2, "the weight must be a matrix, not of shape {}", weight.shape);
  return gather(weight, slices(weight, 0, ids));
}

LAZULI_NUMERIC_OP("aten::embedding_dense_backward",
                  (Tensor grad, Tensor ids, Size rows, int64_t padding, bool byFrequency)) {
  Tensor zeros = full({rows, grad.size(-1)}, 0, grad.dtype);
  if (byFrequency) {
    Tensor counts = full({rows, 1}, 0, grad.dtype);
    Indexing indexing = slices(counts, 0, ids);
    grad = grad / gather(scatter(counts, indexing, 1, Fn::Add), indexing);
  }
  if (padding >= 0) grad = where(unsqueeze(ids == padding, ids.rank()), false, grad);
  return scatter(zeros, slices(zeros, 0, ids), grad, Fn::Add);
}

LAZULI_OP("aten::index_select", (Tensor x, int64_t dim, Tensor index)) {
  Tensor result = gather(atLeastVector(x), slices(x, dim, indexVector(index)));
  return x.rank() == 0 ? reshape(result, {}) : result;
}

LAZULI_OP("aten::index_add", (Tensor x, int64_t dim, Tensor index, Tensor source, Scalar alpha)) {
  return putSlices(x, dim, index, source * alpha.to(source.dtype), Fn::Add);
}

LAZULI_OP("aten::index_copy", (Tensor x, int64_t dim, Tensor index, Tensor source)) {
  return putSlices(x, dim, index, source, {});
}

LAZULI_OP("aten::index_fill.int_Scalar", (Tensor x, int64_t dim, Tensor index, Scalar value)) {
  return put(x, slices(x, dim, indexVector(index), Negative::Wraps), value, {});
}

LAZULI_OP("aten::gather", (Tensor x, int64_t dim, Tensor index, Ignored /*sparseGrad*/)) {
  return reshape(gather(atLeastVector(x), elements(x, dim, index)), index.shape);
}

LAZULI_OP("aten::scatter.src aten::scatter.value",
          (Tensor x, int64_t dim, Tensor index, Tensor source)) {
  return putElements(x, dim, index, source, {});
}

LAZULI_OP("aten::scatter_add", (Tensor x, int64_t dim, Tensor index, Tensor source)) {
  return putElements(x, dim, index, source, Fn::Add);
}

LAZULI_OP("aten::index.Tensor aten::_unsafe_index.Tensor",
          (Tensor x, std::vector<optional<Tensor>> indices)) {
  Indexing indexing = advanced(x, withoutMasks(x, indices), Negative::Wraps);
  // Eager lays the result out as if the dimensions that `x` keeps were an element-wise operand.
  Tensor kept(indexing.shape, x.dtype);
  kept.layout.strides.resize(kept.rank());
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    if (indexing.follows[dim] >= 0) kept.layout.strides[indexing.follows[dim]] = x.strides()[dim];
  return likeOperands(gather(x, indexing), {kept});
}

LAZULI_OP("aten::index_put aten::_unsafe_index_put",
          (Tensor x, std::vector<optional<Tensor>> indices, Tensor values, bool accumulate)) {
  return indexPut(x, indices, values, accumulate);
}

LAZULI_OP("aten::_index_put_impl", (Tensor x, std::vector<optional<Tensor>> indices, Tensor values,
                                    bool accumulate, Ignored /*unsafe*/)) {
  return indexPut(x, indices, values, accumulate);
}

}  // namespace lazuli::ops
