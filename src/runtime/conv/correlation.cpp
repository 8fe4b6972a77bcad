#include "runtime/conv/correlation.h"

namespace lazuli::runtime {

Correlation Correlation::forGradInput() const {
  Correlation sizes = *this;
  std::swap(sizes.input, sizes.output);
  std::swap(sizes.filter.inputs, sizes.filter.outputs);
  std::swap(sizes.filter.strides[0], sizes.filter.strides[1]);
  for (int dim : {0, 1}) {
    const int64_t last = (dim ? filter.width : filter.height) - 1;
    sizes.filter.offset += last * sizes.filter.strides[2 + dim];
    sizes.filter.strides[2 + dim] *= -1;
    sizes.padding[dim] = last * dilations[dim] - padding[dim];
  }
  return sizes;
}

Correlation forwardSizes(const Convolution& conv, Binder& binder) {
  auto imagesOf = [&](const View& view) {
    Ints shape = binder.evaluate(view.shape);
    return Images{shape[0], shape[1], shape[2], shape[3]};
  };
  Ints shape = binder.evaluate(conv.filter.shape), strides = binder.evaluate(conv.filter.strides);
  return {
      imagesOf(conv.input),
      imagesOf(conv.output),
      {shape[0], shape[1], shape[2], shape[3], {strides[0], strides[1], strides[2], strides[3]}},
      {conv.strides[0], conv.strides[1]},
      {conv.padding[0], conv.padding[1]},
      {conv.dilations[0], conv.dilations[1]}};
}

}  // namespace lazuli::runtime
