// Vector norms, and the distances between vectors.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor vectorNorm(const Tensor& x, double order, const Ints& dims) {
  if (isComplex(x.dtype)) return vectorNorm(abs(x), order, dims);
  if (order == 2) return sqrt(sum(square(x), dims));
  if (order == 1) return sum(abs(x), dims);
  if (order == 0) return sum((x != 0).to(x.dtype), dims);
  require((order > 0 && order < kInfinity) || countAlong(x, dims) != 0,
          "needs elements, but the shape is {}", x.shape);
  if (std::abs(order) == kInfinity) return reduce(order > 0 ? Fn::Max : Fn::Min, abs(x), dims);
  return pow(sum(pow(abs(x), order), dims), 1 / order);
}

/// The gradient of a norm for the elements of its vector.
Tensor normSlope(const Tensor& x, const Tensor& norm, double order) {
  if (order == 0) return full(x.shape, 0, x.dtype);
  if (order == 1) return sign(x);
  if (order == kInfinity) return where(abs(x) == norm, sign(x), 0);
  return where((norm == 0) | (x == 0), 0,
               order == 2 ? x / norm : sign(x) * pow(abs(x) / norm, order - 1));
}

/// `[..., rows of a, rows of b, columns]`.
Tensor rowDifferences(const Tensor& a, const Tensor& b, double order) {
  requireFloats({b});
  require(a.rank() >= 2 && b.rank() >= 2 && a.size(-1) == b.size(-1) && order >= 0,
          "cannot measure between the rows of {} and {} in the order {}", a.shape, b.shape, order);
  return unsqueeze(a, a.rank() - 1) - unsqueeze(b, b.rank() - 2);
}

Tensor lastNorm(const Tensor& x, double order) {
  // Unlike a norm, a distance of order 0 keeps a NaN.
  if (order == 0) return lastNorm(minimum(ceil(abs(x)), 1), 1);
  return squeeze(vectorNorm(x, x.size(-1) == 0 ? 1 : order, {x.rank() - 1}), {x.rank() - 1});
}

/// Each pair of rows of a matrix, once.
struct RowPairs {
  RowPairs(const Tensor& x, double order) {
    require(x.rank() == 2 && order >= 0, "cannot measure within {} in the order {}", x.shape,
            order);
    Tensor rows = call("aten::triu_indices",
                       {Tensor(x.shape[0]), Tensor(x.shape[0]), Tensor(1), {}, {}, {}, {}})[0];
    first = {{rows.shape[1], x.shape[1]}, {-1, 1}, {transposed(narrow(rows, 0, 0, 1))}};
    second = {first.shape, {-1, 1}, {transposed(narrow(rows, 0, 1, 1))}};
  }
  Tensor differences(const Tensor& x) const { return gather(x, first) - gather(x, second); }

  Indexing first, second;
};

}  // namespace

LAZULI_FLOAT_OP("aten::norm.ScalarOpt_dim",
                (Tensor x, optional<double> order, Ints over, bool keep)) {
  Ints dims = reducedDims(x, over);
  return finish(vectorNorm(x, order.value_or(2), dims), dims, keep);
}

LAZULI_OP("aten::norm.ScalarOpt_dim_dtype",
          (Tensor x, Any order, Any dims, Any keep, DType dtype)) {
  require(isInexact(x.dtype) && category(dtype) == category(x.dtype) &&
              promoteTypes(x.dtype, dtype) == dtype,
          "cannot take the norm of {} in {}", x.dtype, dtype);
  return call("aten::norm.ScalarOpt_dim", {x.to(dtype), order, dims, keep});
}

LAZULI_OP("aten::linalg_vector_norm",
          (Tensor x, double order, optional<Ints> over, bool keep, optional<DType> asked)) {
  DType dtype = asked.value_or(x.dtype);
  require(isInexact(x.dtype) && category(dtype) == category(x.dtype) &&
              promoteTypes(x.dtype, dtype) == dtype,
          "cannot take the norm of {} in {}", x.dtype, dtype);
  Ints dims = reducedDims(x, over);
  return finish(vectorNorm(x.to(widened(dtype)), order, dims).to(partType(dtype)), dims, keep);
}

LAZULI_OP("aten::dist", (Tensor a, Tensor b, double order)) {
  const DType dtype = resultType({a, b});
  require(isInexact(dtype), "is not defined for {}", dtype);
  Tensor difference = a.to(widened(dtype)) - b.to(widened(dtype));
  return reshape(vectorNorm(difference, order, range(0, difference.rank())), {})
      .to(partType(dtype));
}

LAZULI_FLOAT_OP("aten::renorm", (Tensor x, double order, int64_t dim, double most)) {
  require(order > 0 && most >= 0 && x.rank() > 1, "needs a positive order, a bound and a matrix");
  Ints others = range(0, x.rank());
  others.erase(others.begin() + wrapDim(dim, x.rank()));
  Tensor norm = vectorNorm(x, order, others);
  return x * where(norm > most, most / (norm + 1e-7), 1);
}

LAZULI_FLOAT_OP("aten::embedding_renorm", (Tensor table, Tensor ids, double most, double order)) {
  require(table.rank() == 2, "the weight must be a matrix, not of shape {}", table.shape);
  Tensor rows = call("aten::index.Tensor", {table, Operand(Operand::List{flat(ids)})})[0];
  Tensor norm = vectorNorm(rows, order, {1});
  return call("aten::index_put",
              {table, Operand(Operand::List{flat(ids)}),
               rows * where(norm > most, most / (norm + 1e-7), 1), Tensor(false)});
}

LAZULI_FLOAT_OP("aten::_euclidean_dist", (Tensor a, Tensor b)) {
  Tensor products = call("aten::matmul", {a, transposed(b)})[0];
  return sqrt(maximum(
      sum(square(a), {a.rank() - 1}) - 2 * products + transposed(sum(square(b), {b.rank() - 1})),
      0));
}

LAZULI_FLOAT_OP("aten::_cdist_forward", (Tensor a, Tensor b, double order, Ignored /*method*/)) {
  Tensor differences = rowDifferences(a, b, order);
  // Eager's largest difference passes over a NaN.
  if (order == kInfinity) differences = where(isNan(differences), 0, differences);
  return lastNorm(differences, order);
}

LAZULI_FLOAT_OP("aten::_cdist_backward",
                (Tensor grad, Tensor a, Tensor b, double order, Tensor distances)) {
  int64_t last = grad.rank();
  Tensor slopes = normSlope(rowDifferences(a, b, order), unsqueeze(distances, last), order);
  return squeeze(sum(unsqueeze(grad, last) * slopes, {last - 1}), {last - 1});
}

LAZULI_FLOAT_OP("aten::_pdist_forward", (Tensor x, double order)) {
  return lastNorm(RowPairs(x, order).differences(x), order);
}

LAZULI_FLOAT_OP("aten::_pdist_backward", (Tensor grad, Tensor x, double order, Tensor distances)) {
  RowPairs pairs(x, order);
  Tensor share =
      unsqueeze(grad, 1) * normSlope(pairs.differences(x), unsqueeze(distances, 1), order);
  return scatter(scatter(full(x.shape, 0, x.dtype), pairs.first, share, Fn::Add), pairs.second,
                 -share, Fn::Add);
}

}  // namespace lazuli::ops
