// Comparisons, bitwise and logical ops, and selection.

#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// Not a pointwise op, since eager compares in half precision rather than widening.
Tensor compare(Fn fn, const Tensor& a, const Tensor& b, bool swapped = false) {
  return likeOperands(swapped ? binary(fn, b, a) : binary(fn, a, b), {a, b});
}

Tensor logical(Fn fn, const Tensor& a, const Tensor& b) {
  return binary(fn, a.to(DType::Bool), b.to(DType::Bool));
}

Tensor shiftsWithin(const Tensor& count) {
  return (count >= 0) & (count < 8 * byteWidth(count.dtype));
}

Tensor triangle(const Tensor& x, Size diagonal, bool lower) {
  require(x.rank() >= 2, "needs a matrix, not the shape {}", x.shape);
  Tensor above = positions(x.shape, x.rank() - 1) - positions(x.shape, x.rank() - 2);
  return where(lower ? above <= diagonal : above >= diagonal, x, false);
}

}  // namespace

LAZULI_OP("aten::eq.Tensor aten::eq.Scalar", (Tensor a, Tensor b)) { return compare(Fn::Eq, a, b); }
LAZULI_OP("aten::ne.Tensor aten::ne.Scalar", (Tensor a, Tensor b)) { return compare(Fn::Ne, a, b); }
LAZULI_OP("aten::lt.Tensor aten::lt.Scalar", (Tensor a, Tensor b)) { return compare(Fn::Lt, a, b); }
LAZULI_OP("aten::le.Tensor aten::le.Scalar", (Tensor a, Tensor b)) { return compare(Fn::Le, a, b); }
LAZULI_OP("aten::gt.Tensor aten::gt.Scalar", (Tensor a, Tensor b)) {
  return compare(Fn::Lt, a, b, true);
}
LAZULI_OP("aten::ge.Tensor aten::ge.Scalar", (Tensor a, Tensor b)) {
  return compare(Fn::Le, a, b, true);
}

LAZULI_POINTWISE(
    "aten::bitwise_and.Tensor aten::bitwise_and.Scalar aten::bitwise_and.Scalar_Tensor "
    "aten::__and__.Tensor",
    (Tensor a, Tensor b)) {
  return a & b;
}
LAZULI_POINTWISE(
    "aten::bitwise_or.Tensor aten::bitwise_or.Scalar aten::bitwise_or.Scalar_Tensor "
    "aten::__or__.Tensor",
    (Tensor a, Tensor b)) {
  return a | b;
}
LAZULI_POINTWISE(
    "aten::bitwise_xor.Tensor aten::bitwise_xor.Scalar aten::bitwise_xor.Scalar_Tensor",
    (Tensor a, Tensor b)) {
  return a ^ b;
}
LAZULI_POINTWISE("aten::logical_and", (Tensor a, Tensor b)) { return logical(Fn::And, a, b); }
LAZULI_POINTWISE("aten::logical_or", (Tensor a, Tensor b)) { return logical(Fn::Or, a, b); }
LAZULI_POINTWISE("aten::logical_xor", (Tensor a, Tensor b)) { return logical(Fn::Xor, a, b); }

LAZULI_POINTWISE(
    "aten::bitwise_left_shift.Tensor aten::bitwise_left_shift.Tensor_Scalar "
    "aten::bitwise_left_shift.Scalar_Tensor aten::__lshift__.Tensor aten::__lshift__.Scalar",
    (Tensor a, Tensor count)) {
  return where(shiftsWithin(count), a << count, 0);
}

LAZULI_POINTWISE(
    "aten::bitwise_right_shift.Tensor aten::bitwise_right_shift.Tensor_Scalar "
    "aten::bitwise_right_shift.Scalar_Tensor aten::__rshift__.Tensor aten::__rshift__.Scalar",
    (Tensor a, Tensor count)) {
  return where(shiftsWithin(count), a >> count, -(a < 0).to(a.dtype));
}

LAZULI_OP("aten::where.self aten::where.ScalarSelf aten::where.ScalarOther aten::where.Scalar",
          (Tensor condition, Tensor a, Tensor b)) {
  return likeOperands(where(condition, a, b), {condition, a, b});
}

LAZULI_OP("aten::masked_fill.Scalar aten::masked_fill.Tensor",
          (Tensor x, Tensor mask, Tensor value)) {
  require(value.rank() == 0, "fills with one value, not with the shape {}", value.shape);
  return where(mask, fitted(value, x.dtype), x);
}

LAZULI_OP("aten::tril", (Tensor x, Size diagonal)) { return triangle(x, diagonal, true); }
LAZULI_OP("aten::triu", (Tensor x, Size diagonal)) { return triangle(x, diagonal, false); }

}  // namespace lazuli::ops
