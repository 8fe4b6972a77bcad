// Two-dimensional pooling and its gradients.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// Windows over the last two dimensions of an image.
class Pool {
 public:
  Pool(const Tensor& image, const Ints& kernel, const Ints& strides, const Ints& padding,
       const Ints& dilations, bool ceilMode)
      : image_(image),
        taps_(toShape(perDim(kernel, 2))),
        strides_(perDim(strides.empty() ? kernel : strides, 2)),
        dilations_(perDim(dilations, 2)),
        low_(toShape(perDim(padding, 2))) {
    require((image.rank() == 3 || image.rank() == 4) &&
                image.size(-3) * image.size(-2) * image.size(-1) != 0,
            "an image cannot have the shape {}", image.shape);
    for (int i = 0; i < 2; ++i) {
      require(taps_[i] > 0 && strides_[i] > 0 && dilations_[i] > 0 && low_[i] >= 0 &&
                  low_[i] <= taps_[i] / 2,
              "the kernel, stride and dilation must be positive, and the padding at most half the "
              "kernel");
      Size extent = image.size(i - 2), span = (taps_[i] - 1) * dilations_[i] + 1;
      Size last = (extent + 2 * low_[i] - span + (ceilMode ? strides_[i] - 1 : 0)) / strides_[i];
      // A window may not start in the padding at the far end.
      if (ceilMode && last * strides_[i] >= extent + low_[i]) last = last - 1;
      require(last >= 0, "the kernel {} is larger than the image {}", taps_, image.shape);
      high_.push_back(last * strides_[i] + span - extent - low_[i]);
    }
  }

  /// `[..., rows, columns, taps down, taps across]`, with `fill` outside the image.
  Tensor windowsOf(const Tensor& x, const Tensor& fill) const {
    Shape low(x.rank() - 2), high = low;
    low.insert(low.end(), low_.begin(), low_.end());
    high.insert(high.end(), high_.begin(), high_.end());
    return windows(pad(x, fill, low, high), taps_, strides_, dilations_);
  }

  static Tensor overTaps(Fn fn, const Tensor& x) {
    Ints taps{x.rank() - 2, x.rank() - 1};
    return squeeze(reduce(fn, x, taps), taps);
  }

  Size area() const { return image_.size(-2) * image_.size(-1); }

  /// For each tap its place in the flattened image, or `area()` outside.
  Tensor places(DType dtype) const {
    return windowsOf(reshape(iota(area(), dtype), {image_.size(-2), image_.size(-1)}), area());
  }

  /// The image in which each of `values` is added at its place.
  Tensor spread(const Tensor& values, const Tensor& places) const {
    Shape flat(image_.shape.begin(), image_.shape.end() - 1);
    flat.back() = area();
    Ints follows = range(0, std::ssize(flat));
    follows.back() = -1;
    Indexing indexing{values.shape, follows, {places}};
    return finish(
        reshape(scatter(full(flat, 0, values.dtype), indexing, values, Fn::Add), image_.shape));
  }

  /// What each window's sum is divided by.
  Tensor divisor(bool countPadding, optional<int64_t> given) const {
    require(given != 0, "the divisor must not be zero");
    if (given) return *given;
    Tensor result = 1;
    Shape counts = places(DType::Int64).shape;
    for (int i = 0; i < 2; ++i) {
      Size margin = countPadding ? low_[i] : 0;
      Tensor start = along(iota(counts[i]), i, 2) * strides_[i] - low_[i];
      result = result *
               (minimum(start + taps_[i], image_.size(i - 2) + margin) - maximum(start, -margin));
    }
    return result;
  }

  Tensor finish(const Tensor& x) const { return channelsLastIf(looksChannelsLast(image_), x); }

 private:
  Tensor image_;
  Shape taps_;
  Ints strides_, dilations_;
  Shape low_, high_;
};

Tensor average(const Pool& pool, const Tensor& x, const Tensor& divisor) {
  return pool.finish(Pool::overTaps(Fn::Add, pool.windowsOf(x, 0)) / divisor);
}

Tensor averageBackward(const Pool& pool, const Tensor& grad, const Tensor& divisor) {
  Tensor share = unsqueeze(unsqueeze(grad / divisor, grad.rank()), grad.rank() + 1);
  Tensor places = pool.places(DType::Int64);
  return pool.spread(where(places < pool.area(), share, 0), places);
}

Ints evenKernel(const Tensor& x, const Shape& output) {
  require(output.size() == 2 && numel(output) > 0 && x.size(-2) % output[0] == 0 &&
              x.size(-1) % output[1] == 0,
          "supports only output sizes that divide the image, not {} for {}", output, x.shape);
  return {(x.size(-2) / output[0]).pinned(), (x.size(-1) / output[1]).pinned()};
}

}  // namespace

LAZULI_FLOAT_OP("aten::max_pool2d_with_indices", (Tensor x, Ints kernel, Ints strides, Ints padding,
                                                  Ints dilations, bool ceilMode)) {
  Pool pool(x, kernel, strides, padding, dilations, ceilMode);
  require(pool.area() < highestInteger(DType::Int32), "the image {} is too large", x.shape);
  Tensor taps = pool.windowsOf(x, -kInfinity), places = pool.places(DType::Int32);
  Ints over{x.rank(), x.rank() + 1};
  Tensor peak = reduce(Fn::Max, taps, over);
  // Eager takes the last NaN, or else the first maximum. Negated places make both a minimum.
  Tensor best = Pool::overTaps(
      Fn::Min, where(isNan(taps), ~places, where(taps == peak, places, pool.area())));
  return {pool.finish(squeeze(peak, over)),
          pool.finish(where(best < 0, ~best, best).to(DType::Int64))};
}

LAZULI_FLOAT_OP("aten::max_pool2d_with_indices_backward",
                (Tensor grad, Tensor x, Ints kernel, Ints strides, Ints padding, Ints dilations,
                 bool ceilMode, Tensor places)) {
  require(grad.rank() == x.rank(), "the gradient {} does not fit the image {}", grad.shape,
          x.shape);
  return Pool(x, kernel, strides, padding, dilations, ceilMode).spread(grad, places);
}

LAZULI_FLOAT_OP("aten::avg_pool2d", (Tensor x, Ints kernel, Ints strides, Ints padding,
                                     bool ceilMode, bool countPadding, optional<int64_t> divisor)) {
  Pool pool(x, kernel, strides, padding, {1}, ceilMode);
  return average(pool, x, pool.divisor(countPadding, divisor));
}

LAZULI_FLOAT_OP("aten::avg_pool2d_backward",
                (Tensor grad, Tensor x, Ints kernel, Ints strides, Ints padding, bool ceilMode,
                 bool countPadding, optional<int64_t> divisor)) {
  Pool pool(x, kernel, strides, padding, {1}, ceilMode);
  return averageBackward(pool, grad, pool.divisor(countPadding, divisor));
}

LAZULI_FLOAT_OP("aten::_adaptive_avg_pool2d", (Tensor x, Shape output)) {
  Ints kernel = evenKernel(x, output);
  return average(Pool(x, kernel, {}, {0}, {1}, false), x, kernel[0] * kernel[1]);
}

LAZULI_FLOAT_OP("aten::_adaptive_avg_pool2d_backward", (Tensor grad, Tensor x)) {
  Ints kernel = evenKernel(x, {grad.size(-2), grad.size(-1)});
  return averageBackward(Pool(x, kernel, {}, {0}, {1}, false), grad, kernel[0] * kernel[1]);
}

}  // namespace lazuli::ops
