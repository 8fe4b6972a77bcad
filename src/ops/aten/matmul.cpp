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

}  // namespace lazuli::ops
