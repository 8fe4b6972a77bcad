#include "ops/aten/indices.h"

#include <algorithm>

#include "ops/define.h"

namespace lazuli::ops {

Tensor checkedIndex(const Tensor& index, Size extent, Negative negative) {
  require(index.dtype == DType::Int64 || index.dtype == DType::Int32,
          "an index must be int64 or int32, not {}", index.dtype);
  Tensor wide = index.to(DType::Int64);
  Tensor place = negative == Negative::Wraps ? where(wide < 0, wide + extent, wide) : wide;
  std::string size = extent.isConstant() ? std::format(" for size {}", extent) : "";
  checkAll((place >= 0) & (place < extent), wide, "index {} is out of range" + size, true);
  return place;
}

Indices withoutMasks(const Tensor& x, const Indices& given, optional<Size> count) {
  Indices indices;
  for (const optional<Tensor>& index : given) {
    if (!index || index->dtype != DType::Bool) {
      indices.push_back(index);
      continue;
    }
    require(index->rank() > 0 && std::ssize(indices) + index->rank() <= x.rank() &&
                std::equal(index->shape.begin(), index->shape.end(),
                           x.shape.begin() + std::ssize(indices)),
            "a mask of shape {} does not fit the shape {}", index->shape, x.shape);
    if (count) {
      Tensor found = sumAll(index->to(DType::Int64));
      checkAll(found == *count, found,
               std::format("shape mismatch: {} values for a mask of {{}}", *count), false);
    }
    Tensor places = count ? call("aten::nonzero_static", {*index, Tensor(*count), Tensor(0)})[0]
                          : call("aten::nonzero", {*index})[0];
    for (int64_t dim = 0; dim < index->rank(); ++dim)
      indices.emplace_back(flat(narrow(places, 1, dim, 1)));
  }
  return indices;
}

Indices clamped(const Tensor& x, Indices indices) {
  for (int64_t dim = 0; optional<Tensor>& index : indices) {
    Size extent = x.size(dim++);
    require(extent != 0 || !index, "cannot index the shape {}", x.shape);
    if (index) index = clamp(*index, -extent, extent - 1);
  }
  return indices;
}

Indexing advanced(const Tensor& x, Indices indices, Negative negative) {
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

Indexing slices(const Tensor& x, int64_t dim, const Tensor& index, Negative negative) {
  Indices indices(wrapDim(dim, x.rank()));
  indices.emplace_back(index);
  return advanced(atLeastVector(x), indices, negative);
}

Tensor indexVector(const Tensor& index) {
  require(index.rank() <= 1, "the index must be a vector, not of shape {}", index.shape);
  return atLeastVector(index);
}

Indexing elements(const Tensor& x, int64_t dim, const Tensor& index) {
  Tensor table = atLeastVector(x), places = atLeastVector(index);
  if (places.rank() != table.rank() && places.numel() == 0)
    places = reshape(places, Shape(table.rank()));
  require(table.rank() == places.rank(), "the index {} and the tensor {} differ in rank",
          index.shape, x.shape);
  dim = wrapDim(dim, x.rank());
  return elementsAt(checkedIndex(places, table.shape[dim], Negative::Fails), dim);
}

Indexing flatElements(const Tensor& x, const Tensor& index) {
  require(index.dtype == DType::Int64, "the index must be int64, not {}", index.dtype);
  return {index.shape, {-1}, {checkedIndex(index, x.numel(), Negative::Wraps)}};
}

}  // namespace lazuli::ops
