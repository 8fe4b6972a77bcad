// Distributions that are made from uniform numbers.

#include <cmath>

#include "ops/aten/random.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor drawnFor(const Tensor& x, const Tensor& values) {
  return likeOperands(values.to(x.dtype), {x});
}

/// `propose` gives candidates and whether each is accepted. It is asked until all elements have
/// one.
Tensor byRejection(const Key& key, const Shape& shape,
                   const std::function<std::pair<Tensor, Tensor>(const Key&)>& propose) {
  Tensors start{true, literal(Size(1), DType::Int64), full(shape, 0, DType::Float64),
                full(shape, true, DType::Bool)};
  return loop(start, [&](const Tensors& state) -> Tensors {
    auto [candidate, isAccepted] = propose({key ^ state[1] << 40});
    Tensor isOpen = state[3] & ~isAccepted;
    return {anyOf(isOpen), state[1] + 1, where(state[3], candidate, state[2]), isOpen};
  })[2];
}

/// The logarithm, since a small shape gives numbers that underflow. Marsaglia and Tsang's method.
Tensor logOfGamma(const Tensor& given, const Key& key) {
  require(given.dtype == DType::Float32 || given.dtype == DType::Float64, "is not defined for {}",
          given.dtype);
  Tensor shape = given.to(DType::Float64), d = where(shape < 1, shape + 1, shape) - 1. / 3;
  Tensor drawn = byRejection(key, shape.shape, [&](const Key& round) {
    Tensor x = standardNormal(round, d.shape, d.dtype), root = 1 + x / sqrt(9 * d),
           v = root * root * root;
    Tensor fails = (root <= 0) | (log(unitInterval(round, d.shape, d.dtype, 2)) >
                                  0.5 * x * x + d * (1 - v + log(v)));
    return std::pair(log(d * v), ~fails | ~(d > 0));
  });
  return where(shape < 1, drawn - exponential(key, d.shape) / shape, drawn);
}

Tensor positive(const Tensor& x, DType dtype) {
  return maximum(x.to(dtype), dtype == DType::Float64 ? std::numeric_limits<double>::min()
                                                      : std::numeric_limits<float>::min());
}

}  // namespace

LAZULI_OP("aten::normal_functional", (Tensor x, Scalar center, double deviation, Key key)) {
  require(deviation >= 0, "a standard deviation cannot be {}", deviation);
  if (isComplex(x.dtype)) {
    Tensor ofPart = deviation / std::numbers::sqrt2;
    return likeOperands(
        fromPairs(call("aten::normal_functional", {toPairs(x), center, ofPart, key})[0]), {x});
  }
  return drawnFor(x, standardNormal(key, x.shape, x.dtype) * deviation + center);
}

LAZULI_OP("aten::normal.Tensor_Tensor aten::normal.Tensor_float aten::normal.float_Tensor",
          (Tensor center, Tensor deviation, Key key)) {
  checkAll(deviation >= 0, 0, "a standard deviation must not be negative", false);
  DType dtype = (center.weak ? deviation : center).dtype;
  return (standardNormal(key, broadcastShapes(center.shape, deviation.shape), dtype) * deviation +
          center)
      .to(dtype);
}

LAZULI_OP("aten::normal.float_float",
          (Any center, Any deviation, Shape shape, Key key, LAZULI_OPTIONS)) {
  requireValid(shape);
  return call("aten::normal_functional",
              {full(shape, 0, dtype.value_or(DType::Float32)), center, deviation, key});
}

LAZULI_OP("aten::log_normal", (Tensor x, double center, double deviation, Key key)) {
  require(deviation > 0, "a standard deviation cannot be {}", deviation);
  return drawnFor(x, exp(standardNormal(key, x.shape, x.dtype) * deviation + center));
}

LAZULI_OP("aten::exponential", (Tensor x, double rate, Key key)) {
  require(rate > 0, "a rate cannot be {}", rate);
  require(isFloat(x.dtype), "is not defined for {}", x.dtype);
  return drawnFor(x, exponential(key, x.shape) / rate);
}

LAZULI_OP("aten::cauchy", (Tensor x, double median, double width, Key key)) {
  require(width > 0, "a width cannot be {}", width);
  Tensor angle = kPi * (unitInterval(key, x.shape, widened(x.dtype)) - 0.5);
  return drawnFor(x, median + width * sin(angle) / cos(angle));
}

LAZULI_OP("aten::geometric", (Tensor x, double p, Key key)) {
  require(p > 0 && p < 1 && x.dtype != DType::Bool, "cannot draw {} with the probability {}",
          x.dtype, p);
  return drawnFor(x, ceil(exponential(key, x.shape) / -std::log1p(-p)));
}

LAZULI_OP("aten::_standard_gamma", (Tensor shape, Key key)) {
  return drawnFor(shape, positive(exp(logOfGamma(shape, key)), shape.dtype));
}

LAZULI_OP("aten::_sample_dirichlet", (Tensor shapes, Key key)) {
  Tensor shares = call("aten::_softmax", {logOfGamma(shapes, key), Tensor(-1), Tensor(false)})[0];
  return drawnFor(shapes, minimum(positive(shares, shapes.dtype),
                                  1 - std::ldexp(1.0, -mantissaBits(shapes.dtype))));
}

LAZULI_FLOAT_OP("aten::poisson", (Tensor given, Key key)) {
  constexpr int kSmallRate = 10, kMostEvents = 64;
  checkAll(given >= 0, 0, "a rate must not be negative", false);
  Tensor rate = given.to(DType::Float64);
  auto logChance = [](const Tensor& count, const Tensor& mean) {
    return call("aten::xlogy.Tensor", {count, mean})[0] - mean -
           call("aten::lgamma", {count + 1})[0];
  };
  // A small rate inverts the distribution function. A large one takes Hörmann's rejection.
  int64_t last = rate.rank();
  Tensor below =
      scan(Fn::Add, exp(logChance(iota(kMostEvents).to(rate.dtype), unsqueeze(rate, last))), last);
  Tensor few = sum(
      (below <= unsqueeze(unitInterval(key, rate.shape, rate.dtype), last)).to(rate.dtype), {last});
  Tensor b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
  Tensor many = byRejection(key, rate.shape, [&](const Key& round) {
    Tensor u = unitInterval(round, rate.shape, rate.dtype) - 0.5,
           v = unitInterval(round, rate.shape, rate.dtype, 1);
    Tensor edge = 0.5 - abs(u), count = floor((2 * a / edge + b) * u + rate + 0.43);
    Tensor fails = (count < 0) | (log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / square(edge) + b)) >
                                  logChance(count, rate));
    return std::pair(count, ~fails | ~(rate >= kSmallRate));
  });
  return drawnFor(given, where(rate < kSmallRate, reshape(few, rate.shape), many));
}

LAZULI_FLOAT_OP("aten::rrelu_with_noise_functional",
                (Tensor x, Tensor noise, double low, double high, bool training, Key key)) {
  require(low <= high && noise.shape == x.shape, "needs slopes in order, and noise of the shape {}",
          x.shape);
  if (!training) return {drawnFor(x, where(x > 0, x, x * ((low + high) / 2))), noise};
  Tensor slope = where(x <= 0, unitInterval(key, x.shape, x.dtype) * (high - low) + low, 1);
  return {x * slope, drawnFor(noise, slope)};
}

LAZULI_FLOAT_OP("aten::rrelu_with_noise_backward", (Tensor grad, Tensor x, Tensor noise, double low,
                                                    double high, bool training, Any isResult)) {
  if (training) return likeOperands(noise * grad, {noise, grad});
  return call("aten::leaky_relu_backward", {grad, x, Tensor((low + high) / 2), isResult});
}

}  // namespace lazuli::ops
