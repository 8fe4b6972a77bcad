// Tensors made from numbers.

#include <cmath>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor arange(Number start, Number end, Number step, optional<DType> asked) {
  bool whole = resultType({start, end, step}) == DType::Int64;
  DType dtype = asked.value_or(whole ? DType::Int64 : DType::Float32);
  require(isFloat(dtype) || (whole && dtype != DType::Bool), "cannot count in {} with these bounds",
          dtype);
  auto read = [](Number number) { return Reader<double>::read(Tensor(number)); };
  Size count;
  if (whole) {
    auto size = [](Number number) { return Reader<Size>::read(Tensor(number)); };
    Size length = size(end) - size(start), stride = size(step);
    require(stride != 0 && (length == 0 || (length < 0) == (stride < 0)),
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

}  // namespace

LAZULI_OP("aten::full", (Shape shape, Scalar value, optional<DType> dtype, Ignored /*layout*/,
                         Ignored /*device*/, Ignored /*pinned*/)) {
  requireValid(shape);
  return full(shape, value, dtype.value_or(resultType({value})));
}

LAZULI_OP("aten::arange", (Number end, optional<DType> dtype, Ignored /*layout*/,
                           Ignored /*device*/, Ignored /*pinned*/)) {
  return arange(Size(0), end, Size(1), dtype);
}

LAZULI_OP("aten::arange.start", (Number start, Number end, optional<DType> dtype,
                                 Ignored /*layout*/, Ignored /*device*/, Ignored /*pinned*/)) {
  return arange(start, end, Size(1), dtype);
}

LAZULI_OP("aten::arange.start_step", (Number start, Number end, Number step, optional<DType> dtype,
                                      Ignored /*layout*/, Ignored /*device*/, Ignored /*pinned*/)) {
  return arange(start, end, step, dtype);
}

}  // namespace lazuli::ops
