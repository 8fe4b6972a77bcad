// Matrix products.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The product of tensors of exactly this rank, still in the precision of the arithmetic.
Tensor product(const Tensor& a, const Tensor& b, int64_t rank) {
  require(a.rank() == rank && b.rank() == rank, "shapes {} and {} cannot be multiplied", a.shape,
          b.shape);
  require(a.dtype == b.dtype && a.dtype != DType::Bool, "cannot multiply {} by {}", a.dtype,
          b.dtype);
  return matmul(a.to(widened(a.dtype)), b.to(widened(a.dtype)));
}

Tensor addProduct(const Tensor& bias, const Tensor& a, const Tensor& b, double beta,
                  const Scalar& alpha, int64_t rank) {
  require(bias.dtype == a.dtype, "the dtypes {} and {} differ", bias.dtype, a.dtype);
  Tensor result = product(a, b, rank);
  result = result * alpha.to(result.dtype);
  Tensor added = broadcast(bias.to(result.dtype) * literal(beta, result.dtype), result.shape);
  // With a beta of 0, even a NaN in the bias is ignored.
  return (beta == 0 ? result : result + added).to(a.dtype);
}

}  // namespace

LAZULI_OP("aten::mm", (Tensor a, Tensor b)) { return product(a, b, 2).to(a.dtype); }
LAZULI_OP("aten::bmm", (Tensor a, Tensor b)) { return product(a, b, 3).to(a.dtype); }

LAZULI_OP("aten::mv", (Tensor a, Tensor b)) {
  return squeeze(product(a, unsqueeze(b, b.rank()), 2), {1}).to(a.dtype);
}

LAZULI_OP("aten::dot", (Tensor a, Tensor b)) {
  return reshape(product(unsqueeze(a, 0), unsqueeze(b, b.rank()), 2), {}).to(a.dtype);
}

LAZULI_OP("aten::addmm", (Tensor bias, Tensor a, Tensor b, double beta, Scalar alpha)) {
  return addProduct(bias, a, b, beta, alpha, 2);
}

LAZULI_OP("aten::baddbmm", (Tensor bias, Tensor a, Tensor b, double beta, Scalar alpha)) {
  return addProduct(bias, a, b, beta, alpha, 3);
}

LAZULI_COMPOSITE("aten::matmul", (Tensor a, Tensor b)) {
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
  return reshape(result, shape).to(a.dtype);
}

LAZULI_COMPOSITE("aten::linear", (Tensor x, Tensor weight, optional<Tensor> bias)) {
  require(weight.dtype == x.dtype, "the dtypes {} and {} differ", x.dtype, weight.dtype);
  DType wide = widened(x.dtype);
  Tensor result = call("aten::matmul", {x.to(wide), call("aten::t", {weight.to(wide)})[0]})[0];
  return (bias ? result + *bias : result).to(x.dtype);
}

}  // namespace lazuli::ops
