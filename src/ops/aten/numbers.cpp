// Python's numbers in a graph: sizes, single elements, arithmetic on them, and assertions.

#include "ops/define.h"
#include "support/check_message.h"

namespace lazuli::ops {
namespace {

optional<Size> knownSize(const Tensor& x) {
  const Size* size = x.number ? std::get_if<Size>(&*x.number) : nullptr;
  return size ? optional(*size) : std::nullopt;
}

/// The one element of `x`, as a Python number of this dtype.
Tensor asNumber(const Tensor& x, DType dtype) {
  require(x.numel() == 1, "needs one element, not the shape {}", x.shape);
  if (x.number && x.dtype == dtype) return *x.number;
  if (optional<double> known = x.constant())
    return dtype == DType::Bool ? Tensor(*known != 0)
           : isFloat(dtype)     ? Tensor(*known)
                                : Tensor(int64_t(*known));
  Tensor result = reshape(x, {}).to(dtype);
  result.weak = true;
  return result;
}

/// What is known when compiling stays known, since it may decide a shape.
Tensor arithmetic(const Scalar& a, const Scalar& b, const auto& apply) {
  if (knownSize(a) && knownSize(b)) return apply(*knownSize(a), *knownSize(b));
  if (a.constant() && b.constant()) return apply(*a.constant(), *b.constant());
  return apply(Tensor(a), Tensor(b));
}

/// Leaves no guard on a symbol: the graph compares it.
Tensor comparison(const Scalar& a, const Scalar& b, const auto& apply) {
  if (a.constant() && b.constant()) return apply(*a.constant(), *b.constant());
  return apply(Tensor(a), Tensor(b));
}

Tensor floorQuotient(const Scalar& a, const Scalar& b) {
  if (knownSize(a) && knownSize(b)) return *knownSize(a) / *knownSize(b);
  DType dtype = promoteTypes(a.dtype, b.dtype);
  return asNumber(call("aten::floor_divide", {a.to(dtype), b.to(dtype)})[0], dtype);
}

Tensor extremum(const Scalar& a, const Scalar& b, bool greatest) {
  if (knownSize(a) && knownSize(b))
    return (greatest ? larger : smaller)(*knownSize(a), *knownSize(b));
  return greatest ? maximum(a, b) : minimum(a, b);
}

Results assertion(const Tensor& condition, const std::string& message) {
  if (condition.constant().value_or(0) == 0)
    checkAll(condition.to(DType::Bool), 0, escapeBraces(message), false);
  return {};
}

LAZULI_IMPLICIT_OP("aten::size", (Tensor x)) { return {sizes(x.shape)}; }
LAZULI_IMPLICIT_OP("aten::size.int aten::sym_size.int", (Tensor x, int64_t dim)) {
  return Tensor(x.size(dim));
}
LAZULI_IMPLICIT_OP("aten::sym_stride.int", (Tensor x, int64_t dim)) {
  return Tensor(Tensor(x.strides(), x.dtype).size(dim));
}
LAZULI_IMPLICIT_OP("aten::sym_storage_offset", (Tensor x)) { return Tensor(x.layout.offset); }
LAZULI_IMPLICIT_OP("aten::numel aten::sym_numel", (Tensor x)) { return Tensor(x.numel()); }
LAZULI_IMPLICIT_OP("aten::dim", (Tensor x)) { return Tensor(x.rank()); }

LAZULI_IMPLICIT_OP("aten::__getitem__.t", (Any list, int64_t index)) {
  require(list.list() && !list.list()->empty(), "needs a list with elements");
  return {(*list.list())[wrapDim(index, std::ssize(*list.list()))]};
}

LAZULI_IMPLICIT_OP("aten::Int.Tensor aten::Int.Scalar aten::Int.float aten::Int.bool", (Tensor x)) {
  return asNumber(x, DType::Int64);
}
LAZULI_IMPLICIT_OP("aten::Float.Tensor aten::Float.Scalar", (Tensor x)) {
  return asNumber(x, DType::Float64);
}
LAZULI_IMPLICIT_OP("aten::Bool.Tensor aten::Bool.int", (Tensor x)) {
  return asNumber(x, DType::Bool);
}
LAZULI_IMPLICIT_OP("aten::item aten::_local_scalar_dense", (Tensor x)) {
  return asNumber(x, std::array{DType::Bool, DType::Int64, DType::Float64}[category(x.dtype)]);
}

LAZULI_IMPLICIT_OP("prim::NumToTensor.Scalar", (Scalar x)) {
  x.weak = false;
  return x;
}

LAZULI_IMPLICIT_OP("aten::add.int aten::add.float", (Scalar a, Scalar b)) {
  return arithmetic(a, b, std::plus());
}
LAZULI_IMPLICIT_OP("aten::sub.int aten::sub.float", (Scalar a, Scalar b)) {
  return arithmetic(a, b, std::minus());
}
LAZULI_IMPLICIT_OP("aten::mul.int aten::mul.float", (Scalar a, Scalar b)) {
  return arithmetic(a, b, std::multiplies());
}
LAZULI_IMPLICIT_OP("aten::neg.int aten::neg.float", (Scalar a)) {
  return arithmetic(a, {-1}, std::multiplies());
}
LAZULI_IMPLICIT_OP("aten::div.int aten::div.float", (Scalar a, Scalar b)) {
  return comparison({asNumber(a, DType::Float64)}, b, std::divides());
}
LAZULI_IMPLICIT_OP("aten::floordiv.int aten::floordiv.float", (Scalar a, Scalar b)) {
  return floorQuotient(a, b);
}
LAZULI_IMPLICIT_OP("aten::remainder.int", (Scalar a, Scalar b)) {
  return arithmetic(a, {arithmetic({floorQuotient(a, b)}, b, std::multiplies())}, std::minus());
}
LAZULI_IMPLICIT_OP("aten::remainder.float", (Scalar a, Scalar b)) {
  return asNumber(call("aten::remainder.Tensor", {a.to(DType::Float64), b.to(DType::Float64)})[0],
                  DType::Float64);
}
LAZULI_IMPLICIT_OP("aten::pow.int", (Scalar a, int64_t exponent)) {
  require(exponent >= 0 && exponent < 64, "cannot raise an integer to the power {}", exponent);
  Tensor result = 1;
  while (exponent--) result = arithmetic({result}, a, std::multiplies());
  return result;
}
LAZULI_IMPLICIT_OP("prim::abs.int prim::abs.float", (Scalar a)) {
  return extremum(a, {arithmetic(a, {-1}, std::multiplies())}, true);
}
LAZULI_IMPLICIT_OP("prim::max.int prim::max.float", (Scalar a, Scalar b)) {
  return extremum(a, b, true);
}
LAZULI_IMPLICIT_OP("prim::min.int prim::min.float", (Scalar a, Scalar b)) {
  return extremum(a, b, false);
}
LAZULI_IMPLICIT_OP("aten::pow.float", (Scalar a, Scalar b)) { return binary(Fn::Pow, a, b); }
LAZULI_IMPLICIT_OP("aten::sqrt.float", (Scalar a)) { return sqrt(a); }
LAZULI_IMPLICIT_OP("aten::round.float", (Scalar a)) { return asNumber(round(a), DType::Int64); }
LAZULI_IMPLICIT_OP("aten::floor.float", (Scalar a)) { return asNumber(floor(a), DType::Int64); }
LAZULI_IMPLICIT_OP("aten::ceil.float", (Scalar a)) { return asNumber(ceil(a), DType::Int64); }

LAZULI_IMPLICIT_OP("aten::eq.int aten::eq.float", (Scalar a, Scalar b)) {
  return comparison(a, b, std::equal_to());
}
LAZULI_IMPLICIT_OP("aten::ne.int aten::ne.float", (Scalar a, Scalar b)) {
  return comparison(a, b, std::not_equal_to());
}
LAZULI_IMPLICIT_OP("aten::lt.int aten::lt.float", (Scalar a, Scalar b)) {
  return comparison(a, b, std::less());
}
LAZULI_IMPLICIT_OP("aten::le.int aten::le.float", (Scalar a, Scalar b)) {
  return comparison(a, b, std::less_equal());
}
LAZULI_IMPLICIT_OP("aten::gt.int aten::gt.float", (Scalar a, Scalar b)) {
  return comparison(b, a, std::less());
}
LAZULI_IMPLICIT_OP("aten::ge.int aten::ge.float", (Scalar a, Scalar b)) {
  return comparison(b, a, std::less_equal());
}
LAZULI_IMPLICIT_OP("aten::__and__.bool", (Scalar a, Scalar b)) { return a & b; }
LAZULI_IMPLICIT_OP("aten::__or__.bool", (Scalar a, Scalar b)) { return a | b; }
LAZULI_IMPLICIT_OP("aten::__not__", (Scalar a)) { return a ^ true; }

LAZULI_IMPLICIT_OP("aten::_assert_scalar aten::_assert_async.msg",
                   (Tensor condition, std::string message)) {
  return assertion(condition, message);
}
LAZULI_IMPLICIT_OP("aten::_assert_async", (Tensor condition)) {
  return assertion(condition, "an assertion failed");
}
LAZULI_IMPLICIT_OP("aten::sym_constrain_range aten::sym_constrain_range_for_size",
                   (Scalar size, optional<Size> low, optional<Size> high)) {
  return assertion((size >= low.value_or(0)) & (high ? size <= *high : true),
                   "a size is outside its range");
}

// The types in the text already say as much.
LAZULI_IMPLICIT_OP("aten::_assert_tensor_metadata",
                   (Ignored /*x*/, Ignored /*shape*/, Ignored /*strides*/, Ignored /*dtype*/,
                    Ignored /*device*/, Ignored /*layout*/)) {
  return {};
}

}  // namespace
}  // namespace lazuli::ops
