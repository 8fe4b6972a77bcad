// From PyTorch's kinds of index to the elements that they name. Each is checked in the graph.

#pragma once

#include "ops/builder/primitives.h"

namespace lazuli::ops {

enum class Negative : uint8_t { Wraps, Fails };
/// A missing index stands for `:`.
using Indices = std::vector<std::optional<Tensor>>;

Tensor checkedIndex(const Tensor& index, Size extent, Negative negative);
/// A mask stands for the positions of its true elements, along each of its dimensions. With
/// a `count`, it must have so many.
Indices withoutMasks(const Tensor& x, const Indices& given, std::optional<Size> count = {});
/// For the ops that ignore what is out of range.
Indices clamped(const Tensor& x, Indices indices);
/// `x[indices]`.
Indexing advanced(const Tensor& x, Indices indices, Negative negative);
/// Whole slices along one dimension, as in `index_select`.
Indexing slices(const Tensor& x, int64_t dim, const Tensor& index,
                Negative negative = Negative::Fails);
Tensor indexVector(const Tensor& index);
/// Single elements along one dimension, as in `gather`.
Indexing elements(const Tensor& x, int64_t dim, const Tensor& index);
/// Elements of the flattened `x`, as in `take`.
Indexing flatElements(const Tensor& x, const Tensor& index);

}  // namespace lazuli::ops
