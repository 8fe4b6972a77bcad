#include "ops/aten/scalars.h"

#include <cmath>

#include "ops/builder/arithmetic.h"
#include "ops/eager_variant.h"

namespace lazuli::ops {
namespace {

double largestFinite(DType dtype) {
  if (!isFloat(dtype)) return double(highestInteger(dtype));
  int highestExponent = dtype == DType::Float64 ? 1023 : dtype == DType::Float16 ? 15 : 127;
  return std::ldexp(2 - std::ldexp(1.0, 1 - mantissaBits(dtype)), highestExponent);
}

/// Eager lets a negative integer wrap around in an unsigned dtype.
double lowestAccepted(DType dtype) {
  return isFloat(dtype) || isUnsigned(dtype) ? -largestFinite(dtype) : double(lowestInteger(dtype));
}

void requireInRange(const Tensor& value, DType dtype, bool wraps) {
  require(isComplex(dtype) || !isComplex(value.dtype), "cannot convert {} to {}", value.dtype,
          dtype);
  dtype = partType(dtype);
  std::string refusal = std::format("a value cannot be converted to {} without overflow", dtype);
  if (std::optional<double> known = value.constant()) {
    require(fitsInto(*known, dtype) && (dtype != DType::UInt8 || wraps || *known >= 0), "{}",
            refusal);
  } else if (value.weak && category(dtype) == 1 && dtype != value.dtype) {
    Tensor lowest = wraps ? lowestAccepted(dtype) : double(lowestInteger(dtype));
    checkAll((value >= lowest.to(value.dtype)) & (value <= highestInteger(dtype)), 0, refusal,
             false);
  }
}

}  // namespace

bool fitsInto(double number, DType dtype) {
  return dtype == DType::Bool || (isFloat(dtype) && !std::isfinite(number)) ||
         (number >= lowestAccepted(dtype) && number <= largestFinite(dtype));
}

void requireFit(const Tensor& value, DType dtype) {
  requireInRange(value, dtype, /*wraps=*/isUnsigned(dtype) && !isFloat(value.dtype));
}

void requireBoundFits(const Tensor& bound, DType dtype) {
  if (eagerVariant().wrapsBounds) return requireFit(bound, dtype);
  requireInRange(bound, dtype, /*wraps=*/false);
}

Tensor filledWith(const Shape& shape, const Tensor& value, DType dtype) {
  // Eager lets a single element of half precision overflow, as `torch.where(c, x, -1e9)` needs.
  if (!isHalf(dtype) || !numel(shape).same(1)) requireFit(value, dtype);
  return full(shape, value, dtype);
}

}  // namespace lazuli::ops
