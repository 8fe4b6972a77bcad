// Ops that copy or rearrange elements into new storage.

#include "ops/aten/scalars.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor converted(const Tensor& x, optional<DType> dtype, bool copy, optional<int64_t> format) {
  if (dtype.value_or(x.dtype) == x.dtype && !copy && !format) return x;
  return inFormat(x.to(dtype.value_or(x.dtype)), x, format);
}

Tensor join(Tensors parts, int64_t dim) {
  DType dtype = parts[0].dtype;
  bool channelsLast = true;
  for (const Tensor& part : parts) {
    dtype = promoteTypes(dtype, part.dtype);
    channelsLast = channelsLast && looksChannelsLast(part);
  }
  // For historical reasons a tensor of shape [0] joins with anything.
  bool areVectors = std::ranges::all_of(parts, [](const Tensor& part) { return part.rank() == 1; });
  auto isLeftOut = [&](const Tensor& part) {
    return areVectors ? isKnownZero(part.shape[0]) : part.shape == Shape{0};
  };
  if (std::erase_if(parts, isLeftOut) && parts.empty()) return full({0}, 0, dtype);
  require(parts[0].rank() > 0, "cannot join tensors of rank 0");
  for (Tensor& part : parts) part = part.to(dtype);
  return channelsLastIf(channelsLast, concat(parts, wrapDim(dim, parts[0].rank())));
}

}  // namespace

LAZULI_OP("aten::clone", (Tensor x, optional<int64_t> format)) { return inFormat(x, x, format); }

LAZULI_OP("aten::_to_copy",
          (Tensor x, optional<DType> dtype, Ignored /*layout*/, Ignored /*device*/,
           Ignored /*pinned*/, Ignored /*nonBlocking*/, optional<int64_t> format)) {
  return inFormat(x.to(dtype.value_or(x.dtype)), x, format);
}

LAZULI_IMPLICIT_OP("aten::contiguous", (Tensor x, int64_t format)) {
  Tensor copy = inFormat(x, x, format);
  return equivalentStrides(x.shape, x.strides(), copy.strides()) ? x : copy;
}

LAZULI_IMPLICIT_OP("aten::sym_is_contiguous", (Tensor x, int64_t format)) {
  bool fitsRank = format < 2 || x.rank() == format + 2;
  return Tensor(fitsRank &&
                (isKnownZero(x.numel()) ||
                 equivalentStrides(x.shape, x.strides(),
                                   inFormat(x, x, format == 1 ? 0 : format).strides())));
}

LAZULI_IMPLICIT_OP("aten::lift_fresh aten::lift_fresh_copy", (Tensor x)) {
  return likeOperands(x, {x});
}

LAZULI_IMPLICIT_OP("aten::copy", (Tensor x, Tensor source, Ignored /*nonBlocking*/)) {
  return likeOperands(broadcast(source.to(x.dtype), x.shape), {x});
}

LAZULI_IMPLICIT_OP("aten::to.dtype", (Tensor x, DType dtype, Ignored /*nonBlocking*/, bool copy,
                                      optional<int64_t> format)) {
  return converted(x, dtype, copy, format);
}

LAZULI_IMPLICIT_OP("aten::to.dtype_layout",
                   (Tensor x, optional<DType> dtype, Ignored /*layout*/, Ignored /*device*/,
                    Ignored /*pinned*/, Ignored /*nonBlocking*/, bool copy,
                    optional<int64_t> format)) {
  return converted(x, dtype, copy, format);
}

LAZULI_IMPLICIT_OP("aten::to.device",
                   (Tensor x, Ignored /*device*/, DType dtype, Ignored /*nonBlocking*/, bool copy,
                    optional<int64_t> format)) {
  return converted(x, dtype, copy, format);
}

LAZULI_IMPLICIT_OP("aten::to.other", (Tensor x, Tensor other, Ignored /*nonBlocking*/, bool copy,
                                      optional<int64_t> format)) {
  return converted(x, other.dtype, copy, format);
}

LAZULI_IMPLICIT_OP("aten::type_as", (Tensor x, Tensor other)) {
  return converted(x, other.dtype, false, {});
}

LAZULI_IMPLICIT_OP("prims::convert_element_type", (Tensor x, DType dtype)) {
  return converted(x, dtype, true, {});
}

LAZULI_OP("aten::cat", (Tensors parts, int64_t dim)) {
  require(!parts.empty(), "needs a tensor");
  return join(parts, dim);
}

LAZULI_OP("aten::stack", (Tensors parts, int64_t dim)) {
  require(!parts.empty(), "needs a tensor");
  Shape shape = parts[0].shape;
  for (Tensor& part : parts) {
    require(part.shape == shape, "cannot stack the shapes {} and {}", shape, part.shape);
    part = unsqueeze(part, wrapDim(dim, part.rank() + 1));
  }
  return join(parts, dim);
}

LAZULI_OP("aten::flip", (Tensor x, Ints dims)) {
  return likeOperands(flip(x, wrapDims(dims, x.rank())), {x});
}

LAZULI_OP("aten::roll", (Tensor x, Shape shifts, Ints dims)) {
  Tensor y = dims.empty() ? flat(x) : x;
  if (dims.empty()) dims = {0};
  require(shifts.size() == dims.size(), "needs a shift for each dimension");
  for (size_t i = 0; i < dims.size() && x.numel() != 0; ++i) {
    Size extent = y.size(dims[i]), split = extent - shifts[i] % extent;
    int64_t dim = wrapDim(dims[i], y.rank());
    y = concat({narrow(y, dim, split, extent - split), narrow(y, dim, 0, split)}, dim);
  }
  return channelsLastIf(looksChannelsLast(x), reshape(y, x.shape));
}

LAZULI_OP("aten::repeat", (Tensor x, Shape repeats)) {
  require(std::ssize(repeats) >= x.rank(), "needs a count for each dimension of {}", x.shape);
  requireValid(repeats);
  Shape shape = x.shape, once, tiled, result;
  shape.insert(shape.begin(), repeats.size() - shape.size(), 1);
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    once.insert(once.end(), {1, shape[dim]});
    tiled.insert(tiled.end(), {repeats[dim], shape[dim]});
    result.push_back(repeats[dim] * shape[dim]);
  }
  return reshape(broadcast(reshape(x, once), tiled), result);
}

LAZULI_OP("aten::constant_pad_nd", (Tensor x, Shape amounts, Scalar value)) {
  require(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * x.rank(), "cannot pad {} by {}",
          x.shape, amounts);
  Shape low(x.rank()), high(x.rank());
  for (size_t i = 0; i < amounts.size(); ++i)
    (i % 2 ? high : low)[x.rank() - 1 - i / 2] = amounts[i];
  requireFit(value, x.dtype);
  return channelsLastIf(looksChannelsLast(x), pad(x, value, low, high));
}

}  // namespace lazuli::ops
