#include "ops/eager_variant.h"

#include "ops/builder/arithmetic.h"

namespace lazuli::ops {

EagerVariant& eagerVariant() {
  static EagerVariant variant;
  return variant;
}

Tensor sourceOfCentre(const Tensor& index, const Tensor& step, bool isFused) {
  const DType product = isFused ? DType::Float64 : index.dtype;
  return ((index + 0.5).to(product) * step - 0.5).to(index.dtype);
}

}  // namespace lazuli::ops
