// Sampling an image at given points, in two and three dimensions, and the gradients of that.

#include "ops/aten/cubic.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

enum Interpolation : uint8_t { kLinear, kNearest, kCubic };
enum Border : uint8_t { kZeros, kRepeat, kReflect };

/// A position in pixels, and its derivative for the grid.
struct Coordinate {
  Tensor at, slope;

  Coordinate within(Size extent, int64_t border, bool corners) const {
    if (border == kZeros) return *this;
    Coordinate inside = *this;
    if (border == kReflect) {
      double low = corners ? 0 : -0.5;
      Size period = 2 * (corners ? extent - 1 : extent);
      Tensor phase = abs(at - low) % maximum(Tensor(period), 1), isBack = phase > period - phase;
      inside = {where(isBack, period - phase, phase) + low, negatedIf(isBack != (at < low), slope)};
    }
    return {where(inside.at > 0, minimum(inside.at, extent - 1), 0),
            where((inside.at > 0) & (inside.at < extent - 1), inside.slope, 0)};
  }
};

/// The pixels around each point, as `[batch, channels, points, taps of each dimension...]`.
class Samples {
 public:
  Samples(int64_t count, const Tensor& x, const Tensor& grid, int64_t interpolation, int64_t border,
          bool corners)
      : x_(x), grid_(grid), tapDims_(range(3, 3 + count)) {
    requireFloats({grid});
    require(x.rank() == count + 2 && grid.rank() == x.rank() && grid.shape[0] == x.shape[0] &&
                grid.size(-1) == count && numel({x.shape.begin() + 2, x.shape.end()}) != 0,
            "cannot sample the shape {} at a grid of shape {}", x.shape, grid.shape);
    require(interpolation >= kLinear && interpolation <= (count == 2 ? kCubic : kNearest) &&
                border >= kZeros && border <= kReflect,
            "has no mode {} with the padding {}", interpolation, border);
    Size points = numel({grid.shape.begin() + 1, grid.shape.end() - 1});
    indexing_ = {{x.shape[0], x.shape[1], points}, {0, 1}};
    indexing_.shape.resize(3 + count, interpolation == kNearest  ? 1
                                      : interpolation == kLinear ? 2
                                                                 : 4);
    Shape perPoint{x.shape[0], 1, points};
    perPoint.resize(3 + count, 1);
    for (int64_t i = 0; i < count; ++i) {
      Size extent = x.shape[2 + i];
      Tensor scale = Tensor(corners ? extent - 1 : extent).to(x.dtype) / 2;
      Tensor given = reshape(narrow(grid, count + 1, count - 1 - i, 1), perPoint);
      Coordinate point{(given + 1) * scale - (corners ? 0 : 0.5), scale};
      if (interpolation != kCubic) point = point.within(extent, border, corners);
      Tensor tap = positions(indexing_.shape, 3 + i).to(x.dtype) - int(interpolation == kCubic);
      Tensor base = interpolation == kNearest ? round(point.at) : floor(point.at),
             pixel = base + tap, offset = point.at - base - tap;
      weights_.push_back(interpolation == kCubic    ? Cubic().weight(offset)
                         : interpolation == kLinear ? 1 - abs(offset)
                                                    : 1);
      slopes_.push_back(point.slope * (interpolation == kCubic    ? Cubic().slope(offset)
                                       : interpolation == kLinear ? 2 * tap - 1
                                                                  : 0));
      if (interpolation == kCubic)
        pixel = Coordinate{pixel, scale}.within(extent, border, corners).at;
      isInside_ = isInside_ & (pixel >= 0) & (pixel < extent);
      indexing_.follows.push_back(-1);
      indexing_.indices.push_back(pixel);
    }
  }

  Tensor forward() const {
    Shape shape{x_.shape[0], x_.shape[1]};
    shape.insert(shape.end(), grid_.shape.begin() + 1, grid_.shape.end() - 1);
    return reshape(sum(values() * weight(), tapDims_), shape);
  }

  Results backward(const Tensor& given) const {
    Shape shape(indexing_.shape.begin(), indexing_.shape.begin() + 3);
    shape.resize(indexing_.shape.size(), 1);
    Tensor grad = reshape(given, shape);
    Ints summed = tapDims_;
    summed.insert(summed.begin(), 1);
    Tensors parts;
    for (int64_t i = std::ssize(tapDims_) - 1; i >= 0; --i)
      parts.push_back(sum(grad * values() * weight(i), summed));
    return {scatter(full(x_.shape, 0, x_.dtype), indexing_, where(isInside_, grad * weight(), 0),
                    Fn::Add),
            reshape(concat(parts, 3), grid_.shape)};
  }

 private:
  Tensor values() const { return where(isInside_, gather(x_, indexing_), 0); }
  /// Of each tap, or its derivative along one dimension.
  Tensor weight(int64_t derived = -1) const {
    Tensor product = 1;
    for (int64_t i = 0; i < std::ssize(weights_); ++i)
      product = product * (i == derived ? slopes_ : weights_)[i];
    return product;
  }

  Tensor x_, grid_, isInside_ = true;
  Ints tapDims_;
  Indexing indexing_;
  Tensors weights_, slopes_;
};

template <int kCount>
bool defineSampling() {
  std::string name = std::format("aten::grid_sampler_{}d", kCount);
  define(
      name, Style::Floating,
      +[](Tensor x, Tensor grid, int64_t interpolation, int64_t border, bool corners) -> Results {
        return Samples(kCount, x, grid, interpolation, border, corners).forward();
      });
  return define(
      name + "_backward", Style::Floating,
      +[](Tensor grad, Tensor x, Tensor grid, int64_t interpolation, int64_t border, bool corners,
          std::vector<bool> wanted) {
        require(wanted.size() == 2, "the mask needs 2 flags");
        return masked({wanted[0], true},
                      Samples(kCount, x, grid, interpolation, border, corners).backward(grad));
      });
}

const bool samplingDefined = defineSampling<2>() && defineSampling<3>();

LAZULI_FLOAT_OP("aten::affine_grid_generator", (Tensor theta, Shape size, bool corners)) {
  int64_t count = std::ssize(size) - 2;
  require((count == 2 || count == 3) && theta.shape == Shape{size[0], count, count + 1} &&
              numel(size) > 0,
          "matrices of shape {} do not fit the size {}", theta.shape, size);
  Shape perImage(count + 2, 1);
  perImage[0] = size[0], perImage.back() = count;
  auto column = [&](int64_t i) { return reshape(narrow(theta, 2, i, 1), perImage); };
  Tensor grid = column(count);
  for (int64_t dim = 1; dim <= count; ++dim) {
    Size extent = size[dim + 1];
    Tensor twice = along(2 * iota(extent) - (extent - 1), dim, count + 2).to(theta.dtype);
    grid = grid + column(count - dim) * (twice / maximum(Tensor(corners ? extent - 1 : extent), 1));
  }
  return grid;
}

}  // namespace
}  // namespace lazuli::ops
