#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "support/dtype.h"
#include "support/shape.h"

namespace lazuli::ops {

/// A Python number whose value is known.
using Number = std::variant<bool, Size, double>;

/// A value in the graph that is being built, or only its type while shapes are being inferred.
/// A number converts to a weak tensor of rank 0, which yields in type promotion as in PyTorch.
struct Tensor {
  Tensor(Shape shape, DType dtype, const void* value = nullptr)
      : shape(std::move(shape)), dtype(dtype), value(value) {}
  Tensor(Number known);
  Tensor(Size size) : Tensor(Number(size)) {}
  template <typename T>
    requires std::is_arithmetic_v<T>
  Tensor(T known) : Tensor(Number(known)) {}

  int64_t rank() const { return std::ssize(shape); }
  /// Counts from the end if `dim` is negative.
  Size size(int64_t dim) const;
  Size numel() const { return lazuli::numel(shape); }
  Tensor to(DType target) const;
  /// The value of a number that is fixed when the graph is compiled.
  std::optional<double> constant() const;
  Shape strides() const {
    return layout.strides.empty() ? contiguousStrides(shape) : layout.strides;
  }

  Shape shape;
  DType dtype;
  const void* value = nullptr;  ///< An opaque `mlir::Value`. Of a complex tensor, the real part.
  const void* imaginary = nullptr;
  std::optional<Number> number;
  bool weak = false;

  /// Where eager would keep the elements. It decides `as_strided` and the strides that users see,
  /// and has no bearing on how a backend stores them.
  struct Layout {
    Shape strides;  ///< Empty if contiguous.
    Size offset;
    std::shared_ptr<const Tensor> base;  ///< Null unless this is a view.
  } layout;
};

using Tensors = std::vector<Tensor>;

/// A parameter that PyTorch's schema calls a number. It may be known only at run time, and it
/// takes no part in the promotion of an element-wise op.
struct Scalar : Tensor {};

/// The int64 from which a random op derives all its numbers.
struct Key : Tensor {};

/// `dim` in `[0, rank)`. A tensor of rank 0 counts as having one dimension, as in PyTorch.
int64_t wrapDim(int64_t dim, int64_t rank);

}  // namespace lazuli::ops
