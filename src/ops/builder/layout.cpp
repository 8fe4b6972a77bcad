#include "ops/builder/layout.h"

#include <algorithm>

#include "ops/builder/primitives.h"

namespace lazuli::ops {

Tensor inOrder(Tensor x, const Ints& order) {
  x.layout = {denseStrides(x.shape, order)};
  return x;
}

Tensor likeOperands(Tensor x, const Tensors& operands) {
  x.layout = {};
  auto isContiguous = [](const Tensor& operand) {
    return operand.layout.strides.empty() ||
           equivalentStrides(operand.shape, operand.layout.strides,
                             contiguousStrides(operand.shape));
  };
  if (std::ranges::all_of(operands, isContiguous)) return x;
  std::vector<Shape> all;
  for (const Tensor& operand : operands) {
    Shape strides = operand.strides();
    for (int64_t dim = 0; dim < operand.rank(); ++dim)
      if (!operand.shape[dim].same(x.size(dim - operand.rank()))) strides[dim] = 0;
    strides.insert(strides.begin(), x.rank() - operand.rank(), 0);
    all.push_back(strides);
  }
  Ints order = commonOrder(x.shape, all);
  return inOrder(std::move(x), order);
}

bool looksChannelsLast(const Tensor& x) {
  if (x.rank() != 4 && x.rank() != 5) return false;
  Shape strides = x.strides();
  int64_t channelStride = strides[1].example(), floor = 0;
  Ints order = channelsLastOrder(x.rank());
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    int64_t extent = x.shape[*dim].example(), stride = strides[*dim].example();
    // A tensor of shape [n, 1, 1, 1] could be either, and counts as contiguous.
    if (extent == 0 || stride < floor || (*dim == 0 && floor == channelStride)) return false;
    floor = stride * extent;
  }
  return channelStride != 0;
}

Tensor channelsLastIf(bool wanted, Tensor x) {
  Ints order = wanted ? channelsLastOrder(x.rank()) : range(0, x.rank());
  return inOrder(std::move(x), order);
}

Tensor inFormat(Tensor x, const Tensor& model, std::optional<int64_t> format) {
  constexpr int64_t kContiguous = 0, kPreserve = 1;
  if (format.value_or(kPreserve) == kPreserve) return likeOperands(std::move(x), {model});
  require(format == kContiguous || x.rank() == *format + 2, "this memory format is not for rank {}",
          x.rank());
  return channelsLastIf(format != kContiguous, std::move(x));
}

Tensor viewOf(const Tensor& source, Tensor x, Shape strides, Size extraOffset) {
  x.layout = {std::move(strides), source.layout.offset + extraOffset,
              source.layout.base ? source.layout.base : std::make_shared<Tensor>(source)};
  return x;
}

Tensor storageOf(const Tensor& x) {
  const Tensor& base = x.layout.base ? *x.layout.base : x;
  std::optional<Ints> order = denseOrder(base.shape, base.strides());
  require(order.has_value(), "the storage of this tensor is not known");
  return transpose(base, *order);
}

}  // namespace lazuli::ops
