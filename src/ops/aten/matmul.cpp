// Matrix products.

#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The product of tensors of exactly this rank, still in the precision of the arithmetic.
Tensor product(const Tensor& a, const Tensor& b, int64_t rank) {
  require(a.rank() == rank && b.rank() == rank, "shapes {} and {} cannot be multiplied", a.shape,
          b.shape);
  // Eager does not object to bools if it has none to multiply.
  if (a.dtype == DType::Bool && b.dtype == DType::Bool && (a.numel() == 0 || b.numel() == 0))
    return product(a.to(DType::Int32), b.to(DType::Int32), rank);
  require(a.dtype == b.dtype && a.dtype != DType::Bool, "cannot multiply {} by {}", a.dtype,
          b.dtype);
  return matmul(a, b);
}

/// BLAS does not read the factors if alpha is 0, so that a NaN in them is ignored. Eager has loops
/// of its own for half precision, and for batches of small matrices.
bool goesToBlas(const Tensor& a, const Tensor& b) {
  constexpr int64_t kFewestProducts = 400;
  return isInexact(a.dtype) && !isHalf(a.dtype) &&
         (a.rank() == 2 || a.shape[1] * a.shape[2] * b.shape[2] >= kFewestProducts);
}

Tensor addProduct(const Tensor& bias, const Tensor& a, const Tensor& b, double beta,
                  const Scalar& alpha, int64_t rank) {
  require(bias.dtype == a.dtype, "the dtypes {} and {} differ", bias.dtype, a.dtype);
  Tensor result = product(a, b, rank);
  result = result * fitted(alpha, result.dtype);
  if (alpha.constant().value_or(0) == 0 && goesToBlas(a, b)) result = where(alpha == 0, 0, result);
  Tensor added = broadcast(bias.to(result.dtype) * fitted(beta, result.dtype), result.shape);
  // With a beta of 0, even a NaN in the bias is ignored.
  return (beta == 0 ? result : result + added).to(a.dtype);
}

/// As `torch.matmul`, but still in the precision of the arithmetic.
Tensor broadcastProduct(const Tensor& a, const Tensor& b) {
  require(a.rank() > 0 && b.rank() > 0, "cannot multiply tensors of rank 0");
  Tensor left = a.rank() == 1 ? unsqueeze(a, 0) : a, right = b.rank() == 1 ? unsqueeze(b, 1) : b;
  Shape shape = broadcastShapes({left.shape.begin(), left.shape.end() - 2},
                                {right.shape.begin(), right.shape.end() - 2});
  auto batched = [&](const Tensor& x) {
    Shape whole = shape;
    whole.insert(whole.end(), x.shape.end() - 2, x.shape.end());
    return broadcast(x, whole);
  };
  Tensor result =
      right.rank() == 2
          ? product(reshape(left, {numel(shape) * left.size(-2), left.size(-1)}), right, 2)
          : product(batched(left), batched(right), std::ssize(shape) + 2);
  if (a.rank() > 1) shape.push_back(a.size(-2));
  if (b.rank() > 1) shape.push_back(b.size(-1));
  return reshape(result, shape);
}

}  // namespace

LAZULI_OP("aten::mm", (Tensor a, Tensor b)) { return product(a, b, 2).to(a.dtype); }
LAZULI_OP("aten::bmm", (Tensor a, Tensor b)) { return product(a, b, 3).to(a.dtype); }

LAZULI_OP("aten::_int_mm", (Tensor a, Tensor b)) {
  require((a.dtype == DType::Int8 || a.dtype == DType::UInt8) && b.dtype == DType::Int8,
          "cannot multiply {} by {}", a.dtype, b.dtype);
  return product(a.to(DType::Int32), b.to(DType::Int32), 2);
}

LAZULI_OP("aten::_weight_int8pack_mm", (Tensor x, Tensor weight, Tensor scales)) {
  require(isFloat(x.dtype) && x.dtype != DType::Float64 && weight.dtype == DType::Int8 &&
              weight.rank() == 2 && scales.dtype == x.dtype &&
              scales.shape == Shape{weight.shape[0]},
          "needs floats, a weight of int8, and a scale for each of its rows");
  return (product(x, transposed(weight.to(x.dtype)), 2) * scales).to(x.dtype);
}

LAZULI_OP("aten::mv", (Tensor a, Tensor b)) {
  return squeeze(product(a, unsqueeze(b, b.rank()), 2), {1}).to(a.dtype);
}

LAZULI_OP("aten::dot", (Tensor a, Tensor b)) {
  require(a.dtype == b.dtype && a.dtype != DType::Bool && a.rank() == 1 && a.shape == b.shape,
          "cannot multiply {} of shape {} by {} of shape {}", a.dtype, a.shape, b.dtype, b.shape);
  return sumAll(a.to(widened(a.dtype)) * b.to(widened(a.dtype))).to(a.dtype);
}

LAZULI_OP("aten::vdot", (Tensor a, Tensor b)) { return call("aten::dot", {conjugate(a), b}); }

LAZULI_OP("aten::addmm", (Tensor bias, Tensor a, Tensor b, double beta, Scalar alpha)) {
  return addProduct(bias, a, b, beta, alpha, 2);
}

LAZULI_OP("aten::baddbmm", (Tensor bias, Tensor a, Tensor b, double beta, Scalar alpha)) {
  return addProduct(bias, a, b, beta, alpha, 3);
}

LAZULI_IMPLICIT_OP("aten::matmul", (Tensor a, Tensor b)) {
  return broadcastProduct(a, b).to(a.dtype);
}

LAZULI_IMPLICIT_OP("aten::linear", (Tensor x, Tensor weight, optional<Tensor> bias)) {
  require(weight.dtype == x.dtype, "the dtypes {} and {} differ", x.dtype, weight.dtype);
  Tensor result = broadcastProduct(x, call("aten::t", {weight})[0]);
  return (bias ? result + *bias : result).to(x.dtype);
}

LAZULI_OP("aten::addmv", (Tensor bias, Tensor a, Tensor b, double beta, Scalar alpha)) {
  require(bias.rank() <= 1, "cannot add the shape {} to a vector", bias.shape);
  return flat(addProduct(unsqueeze(bias, bias.rank()), a, unsqueeze(b, b.rank()), beta, alpha, 2));
}

LAZULI_OP("aten::addbmm", (Tensor bias, Tensor a, Tensor b, double beta, Scalar alpha)) {
  require(a.rank() == 3 && b.rank() == 3 && a.shape[0] == b.shape[0] && a.shape[2] == b.shape[1],
          "shapes {} and {} cannot be multiplied", a.shape, b.shape);
  Size depth = a.shape[0] * a.shape[2];
  return addProduct(bias, reshape(swapDims(a, 0, 1), {a.shape[1], depth}),
                    reshape(b, {depth, b.shape[2]}), beta, alpha, 2);
}

LAZULI_OP("aten::addr", (Tensor bias, Tensor a, Tensor b, Number beta, Scalar alpha)) {
  DType dtype = promoteTypes(bias.dtype, resultType({a, b}));
  a = a.to(widened(dtype));
  require(a.rank() == 1 && b.rank() == 1, "needs two vectors, not the shapes {} and {}", a.shape,
          b.shape);
  for (const Tensor& factor : {Tensor(beta), Tensor(alpha)})
    require(factor.dtype == DType::Bool ? a.dtype == DType::Bool
                                        : category(factor.dtype) <= std::max(category(a.dtype), 1),
            "cannot scale {} by {}", a.dtype, factor.dtype);
  Tensor outer = fitted(alpha, a.dtype) * unsqueeze(a, 1) * b,
         added = broadcast(bias, outer.shape) * fitted(beta, a.dtype);
  return (Tensor(beta).constant() == 0 ? outer : added + outer).to(dtype);
}

LAZULI_NUMERIC_OP("aten::linalg_cross", (Tensor a, Tensor b, int64_t over)) {
  require(a.rank() == b.rank() && a.size(over) == 3 && b.size(over) == 3 && a.dtype == b.dtype,
          "needs vectors of three numbers of one dtype, not the shapes {} and {}", a.shape,
          b.shape);
  auto turned = [&](const Tensor& x, int by) {
    return call("aten::roll", {x, sizes({-by}), sizes({over})})[0];
  };
  return turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1);
}

LAZULI_NUMERIC_OP("aten::_trilinear", (Tensor a, Tensor b, Tensor c, Ints newInA, Ints newInB,
                                       Ints newInC, Ints summed, Ignored /*unrolled*/)) {
  int64_t rank = a.rank() + std::ssize(newInA);
  auto expanded = [&](Tensor x, const Ints& dims) {
    require(x.rank() + std::ssize(dims) == rank && x.dtype == a.dtype,
            "its operands differ in rank or dtype");
    for (int64_t dim : wrapDims(dims, rank)) x = unsqueeze(x, dim);
    return x;
  };
  Ints dims = wrapDims(summed, rank);
  return squeeze(sum(expanded(a, newInA) * expanded(b, newInB) * expanded(c, newInC), dims), dims);
}

}  // namespace lazuli::ops
