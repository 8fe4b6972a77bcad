// A weight as a direction and a length, for its first or its last dimension.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Ints besideDim(const Tensor& direction, const Tensor& lengths, int64_t dim) {
  require((dim == 0 || dim == direction.rank() - 1) && lengths.numel() == direction.size(dim),
          "needs a length for each slice along the first or the last dimension");
  Ints dims = range(0, direction.rank());
  dims.erase(dims.begin() + dim);
  return dims;
}

}  // namespace

LAZULI_OP("aten::_weight_norm_interface", (Tensor direction, Tensor lengths, int64_t dim)) {
  require(isFloat(direction.dtype) && direction.dtype == lengths.dtype, "cannot scale {} by {}",
          direction.dtype, lengths.dtype);
  Tensor wide = direction.to(widened(direction.dtype));
  Tensor norms = sqrt(sum(square(wide), besideDim(direction, lengths, dim)));
  return {(wide * (reshape(lengths, norms.shape) / norms)).to(direction.dtype),
          reshape(norms, lengths.shape)};
}

LAZULI_NORM_OP("aten::_weight_norm_interface_backward",
               (Tensor grad, Tensor direction, Tensor lengths, Tensor saved, int64_t dim)) {
  Tensor alike = sum(grad * direction, besideDim(direction, lengths, dim));
  Tensor norms = reshape(saved, alike.shape), scale = reshape(lengths, alike.shape) / norms;
  return {scale * (grad - direction * (alike / square(norms))),
          reshape(alike / norms, lengths.shape)};
}

}  // namespace lazuli::ops
