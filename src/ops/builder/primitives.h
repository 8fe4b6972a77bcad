// One function for each op of the prim dialect, which `ir/prim.td` describes.

#pragma once

#include <string>

#include "ops/builder/tensor.h"
#include "support/function.h"

namespace lazuli::ops {

Tensor literal(Number number, DType dtype);
Tensor iota(Size length, DType dtype = DType::Int64);
/// Broadcasts the inputs, but does not promote them.
Tensor map(Fn fn, const Tensors& inputs, DType dtype);
Tensor reduce(Fn fn, const Tensor& input, const Ints& dims);
Tensor scan(Fn fn, const Tensor& input, int64_t dim);
/// The first `count` positions of the order along `dim`.
Tensor argsort(const Tensor& input, int64_t dim, bool descending, Size count);

// The contractions. Of operands in half precision, each gives float32.

Tensor matmul(const Tensor& lhs, const Tensor& rhs);

struct ConvGeometry {
  Ints strides, padding, dilations;
  int64_t groups;

  Shape outputShape(const Shape& input, const Shape& filter) const;
  /// It looks only at the sizes after the channels.
  Shape outputShape(const Shape& input, const Shape& filter, Size channels) const;
};
Tensor conv(const Tensor& input, const Tensor& filter, const ConvGeometry& geometry);
/// Of int8, in int32. Without strides it is a matmul by the transpose of `weight`.
Tensor integerContraction(const Tensor& input, int64_t zeroPoint, const Tensor& weight,
                          const ConvGeometry& geometry);
Tensor convGradInput(const Tensor& grad, const Tensor& filter, const Shape& input,
                     const ConvGeometry& geometry);
Tensor convGradFilter(const Tensor& grad, const Tensor& input, const Shape& filter,
                      const ConvGeometry& geometry);

Tensor reshape(const Tensor& input, const Shape& shape);
Tensor broadcast(const Tensor& input, const Shape& shape);
Tensor transpose(const Tensor& input, const Ints& dims);
Tensor slice(const Tensor& input, const Shape& starts, const Shape& counts, const Shape& steps);
/// As many windows of `taps` elements as fit into the last dimensions.
Tensor windows(const Tensor& input, const Shape& taps, const Ints& strides, const Ints& dilations);

/// `input` at `low` in a tensor of this shape that is otherwise `fill`.
Tensor place(const Tensor& input, const Tensor& fill, const Shape& low, const Shape& shape);
/// A negative amount crops.
Tensor pad(const Tensor& input, const Tensor& fill, const Shape& low, const Shape& high);
Tensor concat(const Tensors& inputs, int64_t dim);
Tensor update(const Tensor& base, const Tensor& source, const Shape& starts, const Shape& steps);

/// Which elements of a tensor `gather` reads and `scatter` writes.
struct Indexing {
  Shape shape;      ///< Of the gathered elements.
  Ints follows;     ///< For each dimension: the one of `shape` that it follows, or -1.
  Tensors indices;  ///< For each -1: the positions, which broadcast to `shape`.
};
Tensor gather(const Tensor& input, const Indexing& indexing);
Tensor scatter(const Tensor& base, const Indexing& indexing, const Tensor& source,
               std::optional<Fn> combine);

Tensor reverse(const Tensor& input, const Ints& dims);
Tensor take(const Tensor& table, const Tensor& rows);
Tensor put(const Tensor& table, const Tensor& rows, const Tensor& source,
           std::optional<Fn> combine);

Tensor nms(const Tensor& boxes, double threshold);
Tensor roiAlign(const Tensor& input, const Tensor& regions, const Shape& bins, int64_t samples);
Tensor roiAlignGrad(const Tensor& grad, const Tensor& regions, const Shape& input, int64_t samples);

void check(const Tensor& culprit, const std::string& message, bool aboutIndex);

}  // namespace lazuli::ops
