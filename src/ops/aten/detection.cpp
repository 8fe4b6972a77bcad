// torchvision's ops for object detection.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// torchvision's `[image, left, top, right, bottom]` as the regions of `prim.roi_align`.
Tensor regionsOf(const Tensor& rois, const Shape& images, double scale, bool aligned) {
  require(images.size() == 4 && rois.rank() == 2 && rois.shape[1] == 5 && isFloat(rois.dtype),
          "regions of shape {} do not fit images of shape {}", rois.shape, images);
  Tensor image = narrow(rois, 1, 0, 1);
  checkAll((image > -1) & (image < images[0]), image, "there is no image {}", true);
  auto corner = [&](int first) { return narrow(rois, 1, first, 2) * scale - (aligned ? 0.5 : 0); };
  Tensor lengths = corner(3) - corner(1);
  return concat({image, corner(1), aligned ? lengths : maximum(lengths, 1)}, 1);
}

}  // namespace

// `torchvision::nms` is a sort, this mask, and a selection whose size depends on the data.
LAZULI_FLOAT_OP("lazuli::nms_mask", (Tensor boxes, double threshold)) {
  return nms(boxes, threshold);
}

LAZULI_IMPLICIT_OP("torchvision::nms", (Tensor boxes, Tensor scores, double threshold)) {
  require(boxes.rank() == 2 && scores.shape == Shape{boxes.shape[0]},
          "boxes of shape {} need a score each, not {}", boxes.shape, scores.shape);
  Tensor order = argsort(scores, 0, true, scores.shape[0]);
  Tensor sorted = gather(boxes, {boxes.shape, {-1, 1}, {unsqueeze(order, 1)}});
  return call("aten::masked_select",
              {order, call("lazuli::nms_mask", {sorted, Tensor(threshold)})[0]});
}

LAZULI_FLOAT_OP("torchvision::roi_align", (Tensor images, Tensor rois, double scale, Size rows,
                                           Size columns, int64_t samples, bool aligned)) {
  requireValid({rows, columns});
  return roiAlign(images, regionsOf(rois, images.shape, scale, aligned), {rows, columns},
                  std::max<int64_t>(samples, 0));
}

LAZULI_FLOAT_OP("torchvision::_roi_align_backward",
                (Tensor grad, Tensor rois, double scale, Size rows, Size columns, Size count,
                 Size channels, Size height, Size width, int64_t samples, bool aligned)) {
  Shape images{count, channels, height, width};
  requireValid(images);
  Tensor regions = regionsOf(rois, images, scale, aligned);
  require(grad.shape == Shape{rois.shape[0], channels, rows, columns},
          "the gradient cannot have the shape {}", grad.shape);
  return roiAlignGrad(grad, regions, images, std::max<int64_t>(samples, 0));
}

}  // namespace lazuli::ops
