// Tensors made from numbers.

#include <algorithm>
#include <cmath>

#include "ops/aten/order.h"
#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor arange(Number start, Number end, Number step, optional<DType> asked) {
  // Whole numbers may be spelled as floats.
  for (Number* bound : {&start, &end, &step})
    if (const auto* real = std::get_if<double>(bound);
        real && asked && !isFloat(*asked) && std::trunc(*real) == *real && std::abs(*real) < 1e18)
      *bound = Size(int64_t(*real));
  bool whole = resultType({start, end, step}) == DType::Int64;
  DType dtype = asked.value_or(whole ? DType::Int64 : DType::Float32);
  require(isFloat(dtype) || (whole && dtype != DType::Bool), "cannot count in {} with these bounds",
          dtype);
  auto read = [](Number number) { return Reader<double>::read(Tensor(number)); };
  Size count;
  if (whole) {
    auto size = [](Number number) { return Reader<Size>::read(Tensor(number)); };
    Size length = size(end) - size(start), stride = size(step);
    require(stride != 0 && ((length < 0) == (stride < 0) || length == 0),
            "the step does not lead to the end");
    count = -(-length / stride);
  } else {
    double steps = (read(end) - read(start)) / read(step);
    require(steps >= 0 && steps < 1e18 && std::isfinite(read(step)),
            "the step does not lead to the end");
    count = int64_t(std::ceil(steps));
  }
  return (iota(count).to(whole ? DType::Int64 : DType::Float64) * step + start).to(dtype);
}

/// Each half counts from its own end, so that both ends are exact.
Tensor evenlySpaced(const Tensor& start, const Tensor& end, Size count, DType dtype,
                    DType arithmetic) {
  require(count >= 0 && start.rank() == 0 && end.rank() == 0 && dtype != DType::Bool,
          "needs two numbers, a count and a dtype other than bool");
  Tensor from = start.to(dtype).to(arithmetic), to = end.to(dtype).to(arithmetic),
         index = iota(count);
  Tensor step = (to - from) / (count - 1);
  return where(index + count == 1, from,
               where(index < count / 2, from + step * index, to - step * (count - 1 - index)));
}

Tensor triangleIndices(int64_t rows, int64_t columns, int64_t diagonal, bool lower,
                       optional<DType> dtype) {
  require(rows >= 0 && columns >= 0 && rows < int64_t(1) << 31 && columns < int64_t(1) << 31 &&
              std::abs(diagonal) < int64_t(1) << 32,
          "a matrix cannot have {} by {} elements", rows, columns);
  require(dtype.value_or(DType::Int64) == DType::Int64 || dtype == DType::Int32,
          "gives only int32 or int64");
  int64_t edge = lower ? diagonal + 1 : diagonal, before = 0;
  for (int64_t row = 0; row < rows; ++row) before += std::clamp<int64_t>(row + edge, 0, columns);
  Tensor split = clamp(iota(rows) + edge, 0, columns), lengths = lower ? split : columns - split;
  Tensor ends = scan(Fn::Add, lengths, 0), index = iota(lower ? before : rows * columns - before);
  Tensor row = searchSorted(ends, index, true);
  Tensor column = index - gather(ends - (lower ? split : Tensor(columns)), elementsAt(row, 0));
  return concat({unsqueeze(row, 0), unsqueeze(column, 0)}, 0).to(dtype.value_or(DType::Int64));
}

Tensor identityMatrix(Size rows, Size columns, optional<DType> dtype) {
  requireValid({rows, columns});
  return (unsqueeze(iota(rows), 1) == iota(columns)).to(dtype.value_or(DType::Float32));
}

}  // namespace

LAZULI_OP("aten::full", (Shape shape, Scalar value, LAZULI_OPTIONS)) {
  requireValid(shape);
  return filledWith(shape, value, dtype.value_or(resultType({value})));
}

LAZULI_OP("aten::arange", (Number end, LAZULI_OPTIONS)) {
  return arange(Size(0), end, Size(1), dtype);
}

LAZULI_OP("aten::arange.start", (Number start, Number end, LAZULI_OPTIONS)) {
  return arange(start, end, Size(1), dtype);
}

LAZULI_OP("aten::arange.start_step", (Number start, Number end, Number step, LAZULI_OPTIONS)) {
  return arange(start, end, step, dtype);
}

LAZULI_OP(
    "aten::linspace aten::linspace.Tensor_Tensor aten::linspace.Tensor_Scalar "
    "aten::linspace.Scalar_Tensor",
    (Tensor start, Tensor end, Size count, LAZULI_OPTIONS)) {
  DType type = dtype.value_or(DType::Float32);
  requireFit({start, end}, type);
  return evenlySpaced(start, end, count, type, isFloat(type) ? widened(type) : DType::Float64)
      .to(type);
}

LAZULI_OP(
    "aten::logspace aten::logspace.Tensor_Tensor aten::logspace.Tensor_Scalar "
    "aten::logspace.Scalar_Tensor",
    (Tensor start, Tensor end, Size count, double base, LAZULI_OPTIONS)) {
  DType type = dtype.value_or(DType::Float32);
  return pow(base,
             evenlySpaced(start, end, count, count == 1 ? DType::Float64 : type, DType::Float64))
      .to(type);
}

LAZULI_OP("aten::eye", (Size rows, LAZULI_OPTIONS)) { return identityMatrix(rows, rows, dtype); }
LAZULI_OP("aten::eye.m", (Size rows, Size columns, LAZULI_OPTIONS)) {
  return identityMatrix(rows, columns, dtype);
}

LAZULI_OP("aten::tril_indices", (int64_t rows, int64_t columns, int64_t diagonal, LAZULI_OPTIONS)) {
  return triangleIndices(rows, columns, diagonal, true, dtype);
}
LAZULI_OP("aten::triu_indices", (int64_t rows, int64_t columns, int64_t diagonal, LAZULI_OPTIONS)) {
  return triangleIndices(rows, columns, diagonal, false, dtype);
}

}  // namespace lazuli::ops
