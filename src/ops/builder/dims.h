// Work along dimensions. Dimension numbers here are already in range.

#pragma once

#include "ops/builder/arithmetic.h"

namespace lazuli::ops {

/// Wraps each dimension and refuses repeats. Nothing is left for a tensor of rank 0.
Ints wrapDims(const Ints& dims, int64_t rank);
/// What a reduction works on. No dimension, or an empty list, means all.
inline Ints reducedDims(const Tensor& x, const std::optional<Ints>& dims) {
  return dims && !dims->empty() ? wrapDims(*dims, x.rank()) : range(0, x.rank());
}
/// One value for each of `count` dimensions, from a list that may have just one for all.
Ints perDim(const Ints& values, size_t count);

Tensor unsqueeze(const Tensor& x, int64_t dim);
Tensor squeeze(const Tensor& x, const Ints& dims);
Tensor swapDims(const Tensor& x, int64_t a, int64_t b);
/// Replaces a dimension by two, of which the first has the extent `outer`.
Tensor splitDim(const Tensor& x, int64_t dim, Size outer);
/// Swaps the last two dimensions.
inline Tensor transposed(const Tensor& x) { return swapDims(x, x.rank() - 2, x.rank() - 1); }
Tensor flip(const Tensor& x, const Ints& dims);
Tensor narrow(const Tensor& x, int64_t dim, Size start, Size count, Size step = 1);
/// `base`, with `source` where `narrow` would have read.
Tensor embed(const Tensor& base, const Tensor& source, int64_t dim, Size start, Size step = 1);
/// A vector, shaped to broadcast along dimension `dim` of a tensor of that rank.
Tensor along(const Tensor& vector, int64_t dim, int64_t rank);
/// The index along `dim`, shaped to broadcast against `shape`.
Tensor positions(const Shape& shape, int64_t dim, DType dtype = DType::Int64);

/// A tensor of rank 0 is indexed, sorted and scanned as a vector of one element.
inline Tensor atLeastVector(const Tensor& x) { return x.rank() == 0 ? reshape(x, {1}) : x; }
inline Tensor flat(const Tensor& x) { return reshape(x, {x.numel()}); }
/// Single elements of a tensor of the same rank, at `places` along `dim`.
Indexing elementsAt(const Tensor& places, int64_t dim);

/// Replaces `dim` of a tensor of this shape by the two dimensions of `places`, which index it.
Indexing tapsAlong(Shape shape, int64_t dim, const Tensor& places);
/// The elements `distance` places earlier along `dim`, with `fill` where there are none.
Tensor shifted(const Tensor& x, int64_t dim, int64_t distance, const Tensor& fill);

// These keep the reduced dimensions, with extent 1.
Size countAlong(const Tensor& x, const Ints& dims);
inline Tensor sum(const Tensor& x, const Ints& dims) { return reduce(Fn::Add, x, dims); }
inline Tensor mean(const Tensor& x, const Ints& dims) { return sum(x, dims) / countAlong(x, dims); }
inline Tensor sumAll(const Tensor& x) { return reshape(sum(x, range(0, x.rank())), {}); }

inline Tensor anyOf(const Tensor& flags) {
  return reshape(reduce(Fn::Max, flags, range(0, flags.rank())), {});
}
/// Drops the dimensions that were reduced, unless they are to be kept.
inline Tensor finish(const Tensor& reduced, const Ints& dims, bool keep) {
  return keep ? reshape(reduced, reduced.shape) : squeeze(reduced, dims);
}

/// All dimensions of a `[batch, channels, ...]` tensor but the channels.
Ints besideChannels(int64_t rank);

}  // namespace lazuli::ops
