// Bicubic and antialiased resizing, and their gradients.

#include <cmath>

#include "ops/aten/cubic.h"
#include "ops/define.h"
#include "ops/eager_variant.h"

namespace lazuli::ops {
namespace {

enum class Filter : uint8_t { Cubic, SmoothLinear, SmoothCubic };

/// For each element of the result along one dimension, those that it is made of.
struct FilterTaps {
  FilterTaps(Filter filter, Size from, Size to, bool corners, optional<double> scale, DType dtype)
      : places(0), weights(0) {
    // Sizes are divided in the graph, so that one compilation serves them all.
    Size above = corners ? (from - 1) * smaller(to - 1, 1) : from,
         below = corners ? larger(to - 1, 1) : to;
    bool isScaled = !corners && scale > 0;
    Tensor ratio = isScaled ? literal(1 / *scale, DType::Float64)
                            : literal(above, DType::Float64) / literal(below, DType::Float64);
    Tensor index = unsqueeze(iota(to).to(dtype), 1), step = ratio.to(dtype);
    if (filter == Filter::Cubic) {
      Tensor at = corners
                      ? index * step
                      : unsqueeze(sourceOfCentre(iota(to).to(dtype), step, /*isFused=*/true), 1),
             tap = iota(4) - 1;
      places = floor(at).to(DType::Int64) + tap;
      weights = Cubic().weight(at - floor(at) - tap);
      return;
    }
    // The filter widens as the image shrinks.
    int64_t radius = filter == Filter::SmoothCubic ? 2 : 1;
    Size furthest = larger(
        isScaled ? int64_t(std::ceil(double(radius) / *scale)) : ceilDiv(above * radius, below),
        radius);
    Tensor width = maximum(step, 1), center = (index + 0.5) * step;
    places = maximum((center - width * radius + 0.5).to(DType::Int64), 0) + iota(2 * furthest + 1);
    Tensor offset = (places.to(dtype) - center + 0.5) / width;
    weights = where(
        places < from,
        filter == Filter::SmoothCubic ? Cubic{-0.5}.weight(offset) : maximum(1 - abs(offset), 0),
        0);
    weights = weights / where(sum(weights, {1}) == 0, 1, sum(weights, {1}));
  }

  Tensor weightsAlong(int64_t dim) const { return dim == 2 ? unsqueeze(weights, 2) : weights; }

  Tensor places, weights;
};

/// Eager then leaves the dimension alone. Without a scale the filter would too.
bool keepsSize(Size from, Size to, optional<double> scale) {
  return scale > 0 ? from <= to && from >= to : from == to;
}

void requireResizable(const Shape& input, const Shape& size) {
  require(input.size() == 4 && size.size() == 2 && input[1] > 0 && input[2] > 0 && input[3] > 0 &&
              size[0] > 0 && size[1] > 0,
          "cannot resize {} to {}", input, size);
}

template <Filter kFilter>
Results filtered(Tensor x, Shape size, bool corners, optional<double> down,
                 optional<double> across) {
  requireResizable(x.shape, size);
  Tensor y = x;
  for (int64_t dim : {3, 2}) {
    if (kFilter != Filter::Cubic &&
        keepsSize(y.shape[dim], size[dim - 2], dim == 2 ? down : across))
      continue;
    FilterTaps taps(kFilter, y.shape[dim], size[dim - 2], corners, dim == 2 ? down : across,
                    x.dtype);
    y = squeeze(
        sum(gather(y, tapsAlong(y.shape, dim, taps.places)) * taps.weightsAlong(dim), {dim + 1}),
        {dim + 1});
  }
  return channelsLastIf(looksChannelsLast(x), y);
}

template <Filter kFilter>
Results filteredBackward(Tensor grad, Shape size, Shape input, bool corners, optional<double> down,
                         optional<double> across) {
  requireResizable(input, size);
  require(grad.shape == Shape{input[0], input[1], size[0], size[1]}, "the gradient does not fit {}",
          size);
  Tensor y = grad;
  for (int64_t dim : {2, 3}) {
    if (size == Shape{input[2], input[3]}) break;
    FilterTaps taps(kFilter, input[dim], size[dim - 2], corners, dim == 2 ? down : across,
                    grad.dtype);
    Shape shape = y.shape;
    shape[dim] = input[dim];
    y = scatter(full(shape, 0, y.dtype), tapsAlong(shape, dim, taps.places),
                unsqueeze(y, dim + 1) * taps.weightsAlong(dim), Fn::Add);
  }
  return reshape(y, input);
}

template <Filter kFilter>
bool defineFilter(const std::string& name) {
  return define(name, Style::Floating, filtered<kFilter>) &&
         define(name + "_backward", Style::Floating, filteredBackward<kFilter>);
}

const bool filtersDefined = defineFilter<Filter::Cubic>("aten::upsample_bicubic2d") &&
                            defineFilter<Filter::SmoothLinear>("aten::_upsample_bilinear2d_aa") &&
                            defineFilter<Filter::SmoothCubic>("aten::_upsample_bicubic2d_aa");

}  // namespace
}  // namespace lazuli::ops
