// Rounding to a grid in training. Each op also gives a mask of the elements that were not clipped,
// which are those that have a gradient.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

struct FakeQuantized {
  /// Itself where `isOn`, and otherwise `x` as it is. Both are laid out like `x`.
  Results orElse(const Tensor& x, const Tensor& isOn = true) const {
    return {likeOperands(where(isOn, values, x), {x}),
            likeOperands(mask | ~isOn.to(DType::Bool), {x})};
  }

  Tensor values, mask;
};

/// NaN becomes the lowest step. So does infinity in eager's op for channels, where it overflows.
FakeQuantized fakeQuantize(const Tensor& x, const Tensor& givenScale, const Tensor& givenZero,
                           int64_t low, int64_t high, bool clipsInfinities) {
  require(isFloat(x.dtype) && low <= high, "needs floats, and a range that is not empty");
  const Tensor scale = givenScale.to(DType::Float32), zero = givenZero.to(DType::Float32),
               scaled = x.to(widened(x.dtype)) * (1 / scale).to(widened(x.dtype));
  const Tensor steps = isFloat(givenZero.dtype) ? round(zero + scaled) : zero + round(scaled);
  const Tensor counts = clipsInfinities ? steps >= low : (steps >= low) & (steps < 0x1p63);
  const Tensor clipped = where(counts, minimum(steps, high), low).to(DType::Float32);
  return {((clipped - zero) * scale).to(x.dtype), (steps >= low) & (steps <= high)};
}

FakeQuantized byTensor(const Tensor& x, const Tensor& scale, const Tensor& zero, int64_t low,
                       int64_t high) {
  return fakeQuantize(x, reshape(scale, {}), reshape(zero, {}).to(DType::Int32), low, high,
                      /*clipsInfinities=*/true);
}

FakeQuantized byChannels(const Tensor& x, const Tensor& scale, const Tensor& zero, int64_t axis,
                         int64_t low, int64_t high) {
  require(axis >= 0 && axis < x.rank() && scale.shape == Shape{x.shape[axis]} &&
              zero.shape == scale.shape,
          "needs a scale and a zero point for each channel");
  require(
      scale.dtype == DType::Float32 && (zero.dtype == DType::Int32 || zero.dtype == DType::Float32),
      "needs scales of float32, and zero points of that or of int32");
  return fakeQuantize(x, along(scale, axis, x.rank()), along(zero, axis, x.rank()), low, high,
                      /*clipsInfinities=*/false);
}

/// The scale and the zero point for a range of values, as FBGEMM chooses them.
std::pair<Tensor, Tensor> gridFor(Tensor lowest, Tensor highest, int64_t low, int64_t high,
                                  bool isSymmetric) {
  constexpr float kSmallestScale = 6.1e-5F;
  const int64_t span = high - low, half = span / 2;
  const Tensor isCentred = (lowest < 0) & (highest > 0) & isSymmetric;
  const Tensor unit = maximum(abs(lowest / -(half + 1)), abs(highest / half));
  lowest = minimum(where(isCentred, unit * -(half + 1), lowest), 0);
  highest = maximum(where(isCentred, unit * half, highest), 0);
  Tensor exact =
      ((highest.to(DType::Float64) - lowest.to(DType::Float64)) / span).to(DType::Float32);
  exact = where(isInfinite(1 / exact), 0.1F, exact);
  const Tensor scale = maximum(exact, kSmallestScale), growth = scale / exact,
               isTiny = exact < kSmallestScale;
  const Tensor least =
                   where(isTiny & (highest == 0), -kSmallestScale * float(span), lowest * growth),
               most = where(isTiny & (lowest == 0), kSmallestScale * float(span), highest * growth);
  const Tensor below = least.to(DType::Float64) / scale.to(DType::Float64),
               above = most.to(DType::Float64) / scale.to(DType::Float64);
  const Tensor zero =
      where(std::abs(low) + abs(below) < std::abs(high) + abs(above), low - below, high - above);
  return {scale,
          round(clamp(where(isCentred, double(low + high) / 2, zero), low, high)).to(DType::Int32)};
}

}  // namespace

LAZULI_OP("aten::fake_quantize_per_tensor_affine_cachemask",
          (Tensor x, Tensor scale, int64_t zero, int64_t low, int64_t high)) {
  require(zero >= low && zero <= high, "the zero point must be in the range");
  return byTensor(x, scale.to(DType::Float32), literal(Size(zero), DType::Int32), low, high)
      .orElse(x);
}

LAZULI_OP("aten::_fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
          (Tensor x, Tensor scale, Tensor zero, Tensor isOn, int64_t low, int64_t high)) {
  return byTensor(x, scale, zero, low, high).orElse(x, reshape(isOn, {}).to(DType::Int32) != 0);
}

LAZULI_OP("aten::fake_quantize_per_channel_affine_cachemask",
          (Tensor x, Tensor scale, Tensor zero, int64_t axis, int64_t low, int64_t high)) {
  if (!isFloat(zero.dtype))
    checkAll((zero >= low) & (zero <= high), zero,
             "`zero_point` must be between `quant_min` and `quant_max`, but is {}", false);
  return byChannels(x, scale, zero, axis, low, high).orElse(x);
}

/// Follows the range of `x` by moving averages, chooses a grid for them, and rounds to that.
LAZULI_OP("aten::_fused_moving_avg_obs_fq_helper_functional",
          (Tensor x, Tensor observes, Tensor rounds, Tensor lowest, Tensor highest, Tensor scale,
           Tensor zero, double rate, int64_t low, int64_t high, int64_t axis, bool isByChannel,
           bool isSymmetric)) {
  require(x.dtype == DType::Float32 && x.numel() != 0 && axis < x.rank() &&
              (!isByChannel || axis == 0) && low < high,
          "needs float32, with any channels first");
  const Size count = isByChannel ? x.shape[0] : 1;
  if (isByChannel && lowest.numel() == 0) {
    lowest = full({count}, kInfinity, DType::Float32),
    highest = full({count}, -kInfinity, DType::Float32);
    scale = full({count}, 1, DType::Float32), zero = full({count}, 0, DType::Int32);
  }
  require(lowest.dtype == DType::Float32 && highest.dtype == DType::Float32 &&
              scale.dtype == DType::Float32,
          "needs statistics in float32");
  const Tensor isOn = reshape(rounds, {}) != 0;
  auto follow = [&](Fn fn, const Tensor& average) {
    Tensor now = reshape(reduce(fn, reshape(x, {count, x.numel() / count}), {1}), average.shape);
    return where(reshape(observes, {}) != 0,
                 where(isInfinite(average), now, average + rate * (now - average)), average);
  };
  lowest = follow(Fn::Min, lowest), highest = follow(Fn::Max, highest);
  auto [newScale, newZero] = gridFor(lowest, highest, low, high, isSymmetric);
  scale = where(isOn, reshape(newScale, scale.shape), scale);
  zero = where(isOn, reshape(newZero, zero.shape).to(zero.dtype), zero);
  Results rounded =
      (isByChannel ? byChannels(x, scale, zero, 0, low, high) : byTensor(x, scale, zero, low, high))
          .orElse(x, isOn);
  return {rounded[0], rounded[1], lowest, highest, scale, zero};
}

}  // namespace lazuli::ops
