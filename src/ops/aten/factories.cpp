// Tensors that are filled with one number, or at random. An empty tensor holds zeros.

#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor filled(const Shape& shape, const Tensor& value, optional<DType> dtype,
              DType otherwise = DType::Float32) {
  requireValid(shape);
  return filledWith(shape, value, dtype.value_or(otherwise));
}

Tensor like(const Tensor& x, const Tensor& value, optional<DType> dtype, optional<int64_t> format) {
  return inFormat(filled(x.shape, value, dtype, x.dtype), x, format);
}

Tensor strided(const Tensor& x, const Shape& strides) {
  require(strides.size() == x.shape.size(), "needs a stride for each dimension");
  optional<Ints> order = denseOrder(x.shape, strides);
  return order ? inOrder(x, *order) : x;
}

Results uniform(const Tensor& x, const Key& key) {
  return call("aten::uniform", {x, Tensor(0.0), Tensor(1.0), key});
}

Results normal(const Tensor& x, const Key& key) {
  return call("aten::normal_functional", {x, Tensor(0.0), Tensor(1.0), key});
}

Results integers(const Tensor& x, Size low, Size high, const Key& key) {
  return call("aten::random.from", {x, Tensor(low), Tensor(high), key});
}

LAZULI_OP("aten::_efficientzerotensor", (Shape shape, LAZULI_OPTIONS)) {
  return filled(shape, 0, dtype);
}
LAZULI_IMPLICIT_OP("aten::zeros", (Shape shape, LAZULI_OPTIONS)) { return filled(shape, 0, dtype); }
LAZULI_IMPLICIT_OP("aten::ones", (Shape shape, LAZULI_OPTIONS)) { return filled(shape, 1, dtype); }
LAZULI_IMPLICIT_OP("aten::scalar_tensor", (Scalar value, LAZULI_OPTIONS)) {
  return filled({}, value, dtype);
}

LAZULI_IMPLICIT_OP("aten::empty.memory_format",
                   (Shape shape, LAZULI_OPTIONS, optional<int64_t> format)) {
  return like(filled(shape, 0, dtype), 0, {}, format);
}
LAZULI_IMPLICIT_OP("aten::empty_strided", (Shape shape, Shape strides, LAZULI_OPTIONS)) {
  return strided(filled(shape, 0, dtype), strides);
}
LAZULI_IMPLICIT_OP("aten::empty_permuted", (Shape shape, Ints order, LAZULI_OPTIONS)) {
  require(isPermutation(order, shape.size()), "needs each dimension once");
  return inOrder(filled(shape, 0, dtype), order);
}

LAZULI_IMPLICIT_OP("aten::new_zeros aten::new_empty", (Tensor x, Shape shape, LAZULI_OPTIONS)) {
  return filled(shape, 0, dtype, x.dtype);
}
LAZULI_IMPLICIT_OP("aten::new_ones", (Tensor x, Shape shape, LAZULI_OPTIONS)) {
  return filled(shape, 1, dtype, x.dtype);
}
LAZULI_IMPLICIT_OP("aten::new_full", (Tensor x, Shape shape, Scalar value, LAZULI_OPTIONS)) {
  return filled(shape, value, dtype, x.dtype);
}
LAZULI_IMPLICIT_OP("aten::new_empty_strided",
                   (Tensor x, Shape shape, Shape strides, LAZULI_OPTIONS)) {
  return strided(filled(shape, 0, dtype, x.dtype), strides);
}

LAZULI_IMPLICIT_OP("aten::zeros_like aten::empty_like",
                   (Tensor x, LAZULI_OPTIONS, optional<int64_t> format)) {
  return like(x, 0, dtype, format);
}
LAZULI_IMPLICIT_OP("aten::ones_like", (Tensor x, LAZULI_OPTIONS, optional<int64_t> format)) {
  return like(x, 1, dtype, format);
}
LAZULI_IMPLICIT_OP("aten::full_like",
                   (Tensor x, Scalar value, LAZULI_OPTIONS, optional<int64_t> format)) {
  return like(x, value, dtype, format);
}
LAZULI_IMPLICIT_OP("aten::zero", (Tensor x)) { return like(x, 0, {}, {}); }
LAZULI_IMPLICIT_OP("aten::fill.Scalar aten::fill.Tensor", (Tensor x, Tensor value)) {
  require(value.rank() == 0, "fills with one value, not with the shape {}", value.shape);
  return like(x, value, {}, {});
}

LAZULI_IMPLICIT_OP("aten::rand", (Shape shape, LAZULI_OPTIONS, Key key)) {
  return uniform(filled(shape, 0, dtype), key);
}
LAZULI_IMPLICIT_OP("aten::randn", (Shape shape, LAZULI_OPTIONS, Key key)) {
  return normal(filled(shape, 0, dtype), key);
}
LAZULI_IMPLICIT_OP("aten::randint", (Size high, Shape shape, LAZULI_OPTIONS, Key key)) {
  return integers(filled(shape, 0, dtype, DType::Int64), 0, high, key);
}
LAZULI_IMPLICIT_OP("aten::randint.low",
                   (Size low, Size high, Shape shape, LAZULI_OPTIONS, Key key)) {
  return integers(filled(shape, 0, dtype, DType::Int64), low, high, key);
}
LAZULI_IMPLICIT_OP("aten::rand_like",
                   (Tensor x, LAZULI_OPTIONS, optional<int64_t> format, Key key)) {
  return uniform(like(x, 0, dtype, format), key);
}
LAZULI_IMPLICIT_OP("aten::randn_like",
                   (Tensor x, LAZULI_OPTIONS, optional<int64_t> format, Key key)) {
  return normal(like(x, 0, dtype, format), key);
}

LAZULI_OP("aten::randint_like",
          (Tensor x, Size high, LAZULI_OPTIONS, optional<int64_t> format, Key key)) {
  return integers(like(x, 0, dtype, format), 0, high, key);
}
LAZULI_OP("aten::randint_like.low_dtype",
          (Tensor x, Size low, Size high, LAZULI_OPTIONS, optional<int64_t> format, Key key)) {
  return integers(like(x, 0, dtype, format), low, high, key);
}

}  // namespace
}  // namespace lazuli::ops
