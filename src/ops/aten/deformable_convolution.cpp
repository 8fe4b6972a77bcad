// torchvision's deformable convolution: bilinear samples at shifted taps, and then a matmul.

#include <array>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The samples are `[batch, offset groups, their channels, taps, pixels]`.
class DeformedTaps {
 public:
  DeformedTaps(const Tensor& x, const Tensor& filter, const Tensor& offsets,
               const optional<Tensor>& mask, const ConvGeometry& geometry, int64_t offsetGroups)
      : strength(literal(1.0, x.dtype)), images_(x), at_{0, 0}, groups_(geometry.groups) {
    require(x.rank() == 4 && offsetGroups > 0 && x.shape[1] % offsetGroups == 0,
            "cannot split the channels of {} into {} groups", x.shape, offsetGroups);
    output = geometry.outputShape(x.shape, filter.shape);
    const Size batch = x.shape[0], taps = filter.shape[2] * filter.shape[3],
               pixels = output[2] * output[3];
    require(offsets.shape == Shape{batch, 2 * offsetGroups * taps, output[2], output[3]} &&
                (!mask || mask->shape == Shape{batch, offsetGroups * taps, output[2], output[3]}),
            "the offsets {} or the mask do not fit the result {}", offsets.shape, output);
    images_ = splitDim(x, 1, offsetGroups);
    shape_ = {batch, offsetGroups, images_.shape[2], taps, pixels};
    const Shape shared{batch, offsetGroups, 1, taps, pixels},
        grid{batch, offsetGroups, filter.shape[2], filter.shape[3], 1, output[2], output[3]};
    Shape both = grid;
    both[4] = 2;
    for (int i : {0, 1}) {
      Tensor usual = positions(grid, 2 + i) * geometry.dilations[i] +
                     positions(grid, 5 + i) * geometry.strides[i] - geometry.padding[i];
      at_[i] = reshape(usual.to(x.dtype) + narrow(reshape(offsets, both), 4, i, 1), shared);
    }
    if (mask) strength = reshape(*mask, shared);
  }

  /// The samples, or their slopes along a dimension of the image.
  Tensor sample(optional<int> slopeAlong = {}) const {
    Tensor total = 0;
    for (const Corner& corner : corners()) {
      Tensor weight = slopeAlong ? corner.weights[1 - *slopeAlong] * corner.signs[*slopeAlong]
                                 : corner.weights[0] * corner.weights[1];
      total = total + where(corner.isInside, gather(images_, corner.pixels) * weight, 0);
    }
    return total;
  }

  /// The gradient of `sample` for the images.
  Tensor spread(const Tensor& grad) const {
    Tensor total = full(images_.shape, 0, grad.dtype);
    for (const Corner& corner : corners())
      total =
          scatter(total, corner.pixels,
                  where(corner.isInside, grad * corner.weights[0] * corner.weights[1], 0), Fn::Add);
    return total;
  }

  /// `[batch, groups, rows, pixels]`, for the samples or a result.
  Tensor inGroups(const Tensor& x, Size rows) const {
    return reshape(x, {shape_[0], groups_, rows / groups_, shape_[4]});
  }
  Tensor columns() const {
    return inGroups(sample() * strength, shape_[1] * shape_[2] * shape_[3]);
  }
  Tensor asSamples(const Tensor& columns) const { return reshape(columns, shape_); }
  Tensor matrices(const Tensor& filter) const {
    const Shape shape{groups_, filter.shape[0] / groups_, filter.shape[1] * shape_[3]};
    return broadcast(reshape(filter, shape), {shape_[0], shape[0], shape[1], shape[2]});
  }

  Shape output;
  Tensor strength;

 private:
  struct Corner {
    Indexing pixels;
    Tensor isInside;
    Tensors weights;
    std::array<int, 2> signs;
  };

  std::vector<Corner> corners() const {
    std::vector<Corner> all;
    for (std::array<int, 2> signs : {std::array{-1, -1}, {-1, 1}, {1, -1}, {1, 1}}) {
      Corner corner{{shape_, {0, 1, 2, -1, -1}}, true, {}, signs};
      for (int i : {0, 1}) {
        Tensor low = floor(at_[i]), place = signs[i] > 0 ? low + 1 : low;
        Tensor isInside = (place >= 0) & (place < images_.shape[3 + i]);
        corner.isInside = corner.isInside & isInside;
        corner.pixels.indices.push_back(where(isInside, place, 0).to(DType::Int64));
        corner.weights.push_back(signs[i] > 0 ? at_[i] - low : 1 - (at_[i] - low));
      }
      all.push_back(corner);
    }
    return all;
  }

  Tensor images_;
  std::array<Tensor, 2> at_;
  Shape shape_;
  int64_t groups_;
};

#define LAZULI_DEFORMATION                                                               \
  Tensor x, Tensor filter, Tensor offsets, Tensor mask, Tensor bias, int64_t strideDown, \
      int64_t strideAcross, int64_t padDown, int64_t padAcross, int64_t dilationDown,    \
      int64_t dilationAcross, int64_t groups, int64_t offsetGroups, bool usesMask

DeformedTaps deformedTaps(LAZULI_DEFORMATION) {
  require(filter.rank() == 4 && bias.shape == Shape{filter.shape[0]},
          "the bias {} does not fit the filter {}", bias.shape, filter.shape);
  return {
      x,
      filter,
      offsets,
      usesMask ? optional(mask) : std::nullopt,
      {{strideDown, strideAcross}, {padDown, padAcross}, {dilationDown, dilationAcross}, groups},
      offsetGroups};
}

}  // namespace

LAZULI_FLOAT_OP("torchvision::deform_conv2d", (LAZULI_DEFORMATION)) {
  DeformedTaps taps =
      deformedTaps(x, filter, offsets, mask, bias, strideDown, strideAcross, padDown, padAcross,
                   dilationDown, dilationAcross, groups, offsetGroups, usesMask);
  return reshape(matmul(taps.matrices(filter), taps.columns()), taps.output) + along(bias, 1, 4);
}

LAZULI_FLOAT_OP("torchvision::_deform_conv2d_backward", (Tensor grad, LAZULI_DEFORMATION)) {
  DeformedTaps taps =
      deformedTaps(x, filter, offsets, mask, bias, strideDown, strideAcross, padDown, padAcross,
                   dilationDown, dilationAcross, groups, offsetGroups, usesMask);
  require(grad.shape == taps.output, "the gradient cannot have the shape {}", grad.shape);
  Tensor grouped = taps.inGroups(grad, grad.shape[1]);
  Tensor forSamples = taps.asSamples(matmul(transposed(taps.matrices(filter)), grouped));
  auto forOffsets = [&](int dim) {
    return unsqueeze(sum(forSamples * taps.sample(dim), {2}) * taps.strength, 4);
  };
  return {reshape(taps.spread(forSamples * taps.strength), x.shape),
          reshape(sum(matmul(grouped, transposed(taps.columns())), {0}), filter.shape),
          reshape(concat({forOffsets(0), forOffsets(1)}, 4), offsets.shape),
          usesMask ? reshape(sum(forSamples * taps.sample(), {2}), mask.shape)
                   : full(mask.shape, 0, mask.dtype),
          flat(sum(grad, {0, 2, 3}))};
}

#undef LAZULI_DEFORMATION

}  // namespace lazuli::ops
