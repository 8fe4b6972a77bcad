#include "ops/builder/tensor.h"

#include "ops/builder/primitives.h"

namespace lazuli::ops {

Tensor::Tensor(Number known)
    : dtype(std::holds_alternative<double>(known) ? DType::Float64
            : std::holds_alternative<bool>(known) ? DType::Bool
                                                  : DType::Int64),
      number(known),
      weak(true) {}

Size Tensor::size(int64_t dim) const {
  require(rank() > 0, "a tensor of rank 0 has no dimension {}", dim);
  return shape[wrapDim(dim, rank())];
}

Tensor Tensor::to(DType target) const {
  if (number) return literal(*number, target);
  if (dtype != target) return map(Fn::Cast, {*this}, target);
  Tensor result = *this;
  result.weak = false;
  return result;
}

std::optional<double> Tensor::constant() const {
  if (!number) return {};
  if (const auto* size = std::get_if<Size>(&*number))
    return size->isConstant() ? std::optional(double(size->example())) : std::nullopt;
  return dtype == DType::Bool ? double(std::get<bool>(*number)) : std::get<double>(*number);
}

int64_t wrapDim(int64_t dim, int64_t rank) {
  rank = std::max<int64_t>(rank, 1);
  require(dim >= -rank && dim < rank, "dimension {} is out of range for rank {}", dim, rank);
  return dim < 0 ? dim + rank : dim;
}

}  // namespace lazuli::ops
