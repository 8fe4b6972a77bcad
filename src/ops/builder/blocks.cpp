#include "ops/builder/blocks.h"

namespace lazuli::ops {

Blocks::Blocks(const Shape& shape, const Shape& counts) {
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const bool isWhole = counts[dim].same(1), hasElements = counts[dim].same(shape[dim]);
    if (!isWhole) {
      split.push_back(counts[dim]);
      parameters.push_back(counts[dim]);
    }
    if (hasElements && !isWhole) continue;
    if (!hasElements) inner.push_back(std::ssize(split));
    split.push_back(isWhole ? shape[dim] : shape[dim] / counts[dim]);
    parameters.emplace_back(1);
  }
}

Tensor dequantized(const Quantized& x) {
  Shape counts = broadcastShapes(x.zero ? x.zero->shape : Shape(x.integers.rank(), 1),
                                 x.scale ? x.scale->shape : Shape());
  Blocks blocks(x.integers.shape, counts);
  auto aligned = [&](const Tensor& parameter) {
    return reshape(broadcast(parameter, counts), blocks.parameters);
  };
  Tensor real = reshape(x.integers, blocks.split).to(DType::Float32);
  if (x.zero) real = real - aligned(*x.zero);
  if (x.scale) real = real * aligned(*x.scale);
  return reshape(real, x.integers.shape);
}

}  // namespace lazuli::ops
