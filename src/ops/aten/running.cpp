// Running sums, products and extremes.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor running(Fn fn, const Tensor& x, int64_t dim, optional<DType> asked) {
  DType dtype = asked.value_or(isInexact(x.dtype) ? x.dtype : DType::Int64);
  require(dtype != DType::Bool, "is not defined for bool");
  return reshape(scan(fn, atLeastVector(x).to(dtype), wrapDim(dim, x.rank())), x.shape);
}

/// Of equal extremes the last counts.
Results runningExtreme(Fn fn, const Tensor& x, int64_t over) {
  int64_t dim = wrapDim(over, x.rank());
  Tensor rows = atLeastVector(x).to(x.dtype == DType::Bool ? DType::UInt8 : x.dtype),
         best = scan(fn, rows, dim);
  Tensor places =
      scan(Fn::Max, where((rows == best) | isNan(rows), positions(rows.shape, dim), 0), dim);
  return {reshape(best, x.shape).to(x.dtype), reshape(places, x.shape)};
}

}  // namespace

LAZULI_OP("aten::cumsum", (Tensor x, int64_t dim, optional<DType> dtype)) {
  return running(Fn::Add, x, dim, dtype);
}
LAZULI_OP("aten::cumprod", (Tensor x, int64_t dim, optional<DType> dtype)) {
  return running(Fn::Mul, x, dim, dtype);
}

LAZULI_OP("aten::cummax", (Tensor x, int64_t dim)) { return runningExtreme(Fn::Max, x, dim); }
LAZULI_OP("aten::cummin", (Tensor x, int64_t dim)) { return runningExtreme(Fn::Min, x, dim); }

LAZULI_FLOAT_OP("aten::logcumsumexp", (Tensor x, int64_t over)) {
  int64_t dim = wrapDim(over, x.rank());
  Tensor y = atLeastVector(x);
  for (int64_t distance = 1; distance < y.shape[dim]; distance *= 2)
    y = logAddExp(y, shifted(y, dim, distance, -kInfinity));
  return reshape(y, x.shape);
}

}  // namespace lazuli::ops
