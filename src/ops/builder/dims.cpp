#include "ops/builder/dims.h"

#include <algorithm>

namespace lazuli::ops {

/// An op's arguments may have a lower rank than it takes for granted.
static int64_t existing(int64_t dim, int64_t rank) {
  require(dim >= 0 && dim < rank, "a tensor has too few dimensions");
  return dim;
}

Ints wrapDims(const Ints& dims, int64_t rank) {
  Ints wrapped;
  for (int64_t dim : dims) wrapped.push_back(wrapDim(dim, rank));
  std::ranges::sort(wrapped);
  require(std::ranges::adjacent_find(wrapped) == wrapped.end(), "{} repeats a dimension",
          toShape(dims));
  return rank == 0 ? Ints() : wrapped;
}

Ints perDim(const Ints& values, size_t count) {
  require(values.size() == 1 || values.size() == count, "{} should have {} values", toShape(values),
          count);
  return values.size() == count ? values : Ints(count, values[0]);
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  Shape shape = x.shape;
  shape.insert(shape.begin() + existing(dim, x.rank() + 1), 1);
  return reshape(x, shape);
}

Tensor squeeze(const Tensor& x, const Ints& dims) {
  Shape shape;
  for (int64_t dim = 0; dim < x.rank(); ++dim)
    if (!std::ranges::count(dims, dim)) shape.push_back(x.shape[dim]);
  return reshape(x, shape);
}

Tensor swapDims(const Tensor& x, int64_t a, int64_t b) {
  Ints dims = range(0, x.rank());
  if (a != b) std::swap(dims[existing(a, x.rank())], dims[existing(b, x.rank())]);
  return transpose(x, dims);
}

Tensor splitDim(const Tensor& x, int64_t dim, Size outer) {
  Shape shape = x.shape;
  shape[dim] = shape[existing(dim, x.rank())] / outer;
  shape.insert(shape.begin() + dim, outer);
  return reshape(x, shape);
}

Tensor flip(const Tensor& x, const Ints& dims) {
  Shape starts(x.rank()), steps(x.rank(), 1);
  for (int64_t dim : dims) {
    starts[dim] = x.shape[dim] - 1;
    steps[dim] = -1;
  }
  return slice(x, starts, x.shape, steps);
}

Tensor narrow(const Tensor& x, int64_t dim, Size start, Size count, Size step) {
  Shape starts(x.rank()), counts = x.shape, steps(x.rank(), 1);
  starts[existing(dim, std::ssize(starts))] = start;
  counts[dim] = count;
  steps[dim] = step;
  return slice(x, starts, counts, steps);
}

Tensor embed(const Tensor& base, const Tensor& source, int64_t dim, Size start, Size step) {
  Shape starts(base.rank()), steps(base.rank(), 1);
  starts[existing(dim, std::ssize(starts))] = start;
  steps[dim] = step;
  return update(base, source, starts, steps);
}

Tensor along(const Tensor& vector, int64_t dim, int64_t rank) {
  Shape shape(rank, 1);
  shape[existing(dim, rank)] = vector.numel();
  return reshape(vector, shape);
}

Tensor positions(const Shape& shape, int64_t dim, DType dtype) {
  return along(iota(shape[existing(dim, std::ssize(shape))], dtype), dim, std::ssize(shape));
}

Indexing elementsAt(const Tensor& places, int64_t dim) {
  Ints follows = range(0, places.rank());
  follows[existing(dim, places.rank())] = -1;
  return {places.shape, follows, {places}};
}

Indexing tapsAlong(Shape shape, int64_t dim, const Tensor& places) {
  Ints follows = range(0, std::ssize(shape) + 1);
  follows.erase(follows.begin() + dim);
  follows[dim] = -1;
  Shape spread = places.shape;
  spread.resize(shape.size() - dim + 1, 1);
  shape.insert(shape.erase(shape.begin() + dim), places.shape.begin(), places.shape.end());
  return {shape, follows, {reshape(places, spread)}};
}

Tensor shifted(const Tensor& x, int64_t dim, int64_t distance, const Tensor& fill) {
  Shape low(x.rank());
  low[dim] = std::max<int64_t>(distance, 0);
  return place(narrow(x, dim, low[dim] - distance, x.shape[dim] - std::abs(distance)), fill, low,
               x.shape);
}

Size countAlong(const Tensor& x, const Ints& dims) { return numel(permuted(x.shape, dims)); }

Ints besideChannels(int64_t rank) {
  Ints dims = range(1, rank);
  dims[existing(0, rank - 1)] = 0;
  return dims;
}

}  // namespace lazuli::ops
