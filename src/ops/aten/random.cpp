// Random ops. Each element is a pure function of the key and the element's position.

#include "ops/aten/random.h"

#include <cmath>

#include "ops/aten/order.h"
#include "ops/define.h"
#include "support/approximations.h"

namespace lazuli::ops {
namespace {

/// 32 random bits for each element. Different streams of one key are independent.
Tensor bits32(const Key& key, const Shape& shape, int stream) {
  require(numel(shape) <= int64_t(1) << 32, "the shape {} is too large", shape);
  Tensor counter = reshape(iota(numel(shape), DType::Int32), shape);
  return map(
      Fn::Threefry,
      {key.to(DType::Int32), (key >> 32).to(DType::Int32), counter, full({}, stream, DType::Int32)},
      DType::Int32);
}

/// A non-negative integer of `count` random bits, at most 63.
Tensor bits(const Key& key, const Shape& shape, int count, int stream = 0) {
  auto mask = int64_t((uint64_t(1) << count) - 1);
  Tensor low = bits32(key, shape, 2 * stream);
  if (count < 32) return low & mask;
  return (bits32(key, shape, 2 * stream + 1).to(DType::Int64) << 32 ^ low) & mask;
}

Tensor permutation(Size count, const Key& key, optional<DType> asked) {
  DType dtype = asked.value_or(DType::Int64);
  require(count >= 0 && (isFloat(dtype) ? count <= int64_t(1) << mantissaBits(dtype)
                                        : count - 1 <= highestInteger(dtype)),
          "cannot count to {} in {}", count, dtype);
  return argsort(bits(key, {count}, 63), 0, false, count).to(dtype);
}

Tensor bernoulli(const Tensor& x, const Tensor& p, const Key& key) {
  DType dtype = p.dtype == DType::Float64 && !p.weak ? p.dtype : DType::Float32;
  return likeOperands(
      (unitInterval(key, x.shape, dtype) < broadcast(p.to(dtype), x.shape)).to(x.dtype), {x});
}

Tensor checkedProbabilities(const Tensor& p) {
  require(isFloat(p.dtype), "a probability cannot be {}", p.dtype);
  checkAll((p >= 0) & (p <= 1), 0, "a probability is not between 0 and 1", false);
  return p;
}

/// In `[from, last]`. Without `last`, up to the largest integer that the dtype holds exactly.
Tensor integers(const Tensor& x, int64_t from, optional<int64_t> last, const Key& key) {
  int64_t highest =
      isFloat(x.dtype) ? int64_t(1) << mantissaBits(x.dtype) : highestInteger(x.dtype);
  int64_t lowest = isFloat(x.dtype) ? -highest : lowestInteger(x.dtype),
          end = last.value_or(highest), span = 0;
  require(
      lowest <= from && from <= end && end <= highest && !__builtin_sub_overflow(end, from, &span),
      "cannot draw {} from {} to {}", x.dtype, from, end);
  Tensor drawn = bits(key, x.shape, 63);
  if (span != highestInteger(DType::Int64)) drawn = drawn % (span + 1);
  return likeOperands((drawn + from).to(x.dtype), {x});
}

}  // namespace

Tensor unitInterval(const Key& key, const Shape& shape, DType dtype, int stream) {
  require(isFloat(dtype), "is not defined for {}", dtype);
  int count = mantissaBits(dtype);
  return bits(key, shape, count, stream).to(widened(dtype)) * std::ldexp(1.0, -count);
}

Tensor exponential(const Key& key, const Shape& shape) {
  return -log((bits(key, shape, 52).to(DType::Float64) + 0.5) * std::ldexp(1.0, -52));
}

Tensor standardNormal(const Key& key, const Shape& shape, DType dtype) {
  // Box and Muller's transform.
  Tensor radius = sqrt(-2 * log(1 - unitInterval(key, shape, widened(dtype))));
  return radius * cos(2 * kPi * unitInterval(key, shape, widened(dtype), 1));
}

Tensor keepMask(const Key& key, const Shape& shape, double p) {
  require(p >= 0 && p <= 1, "a probability cannot be {}", p);
  return bits(key, shape, kDropoutBits) >= dropoutThreshold(p);
}

Tensor dropout(const Tensor& x, const Tensor& mask, double p) {
  return x * mask.to(x.dtype) * dropoutFactor(p);
}

// The schema has no generator, so the key is an extra operand.
LAZULI_FLOAT_OP("aten::native_dropout", (Tensor x, double p, optional<bool> training, Key key)) {
  if (training == false) p = 0;
  Tensor mask = keepMask(key, x.shape, p);
  return {likeOperands(dropout(x, mask, p), {x}), likeOperands(mask, {x})};
}

LAZULI_FLOAT_OP("aten::native_dropout_backward", (Tensor grad, Tensor mask, double scale)) {
  return likeOperands(grad * mask.to(grad.dtype) * scale, {grad, mask});
}

LAZULI_OP("aten::bernoulli.p", (Tensor x, double p, Key key)) {
  require(p >= 0 && p <= 1, "a probability cannot be {}", p);
  return bernoulli(x, p, key);
}

LAZULI_OP("aten::bernoulli.Tensor", (Tensor x, Tensor p, Key key)) {
  return bernoulli(x, checkedProbabilities(p), key);
}

LAZULI_OP("aten::uniform", (Tensor x, double from, double to, Key key)) {
  require(from <= to && std::isfinite(to - from), "cannot draw from {} to {}", from, to);
  if (isComplex(x.dtype))
    return likeOperands(
        fromPairs(call("aten::uniform", {toPairs(x), Tensor(from), Tensor(to), key})[0]), {x});
  Tensor drawn = (unitInterval(key, x.shape, x.dtype) * (to - from) + from).to(x.dtype);
  return likeOperands(where(drawn == to, from, drawn), {x});
}

LAZULI_OP("aten::randperm", (Size count, optional<DType> dtype, Ignored /*layout*/,
                             Ignored /*device*/, Ignored /*pinned*/, Key key)) {
  return permutation(count, key, dtype);
}
LAZULI_OP("aten::randperm.generator",
          (Size count, Key key, optional<DType> dtype, Ignored /*layout*/, Ignored /*device*/,
           Ignored /*pinned*/)) {
  return permutation(count, key, dtype);
}

LAZULI_FLOAT_OP("aten::multinomial", (Tensor weights, Size count, bool replacement, Key key)) {
  require((weights.rank() == 1 || weights.rank() == 2) && count > 0 && weights.size(-1) > 0,
          "cannot draw {} from the shape {}", count, weights.shape);
  int64_t dim = weights.rank() - 1;
  checkAll((weights >= 0) & (weights < kInfinity) & (sum(weights, {dim}) > 0), 0,
           "the weights must be finite, not negative and not all zero", false);
  // Each weight runs a race at its own rate.
  if (!replacement)
    return argsort(weights / exponential(key, weights.shape).to(weights.dtype), dim, true, count);
  Tensor totals = scan(Fn::Add, weights.to(DType::Float64), dim);
  Shape shape = weights.shape;
  shape.back() = count;
  Tensor total = narrow(totals, dim, weights.shape[dim] - 1, 1);
  return searchSorted(totals, (1 - unitInterval(key, shape, DType::Float64)) * total, false);
}

LAZULI_OP("aten::random", (Tensor x, Key key)) { return integers(x, 0, {}, key); }

LAZULI_OP("aten::random.to", (Tensor x, int64_t to, Key key)) {
  require(to > 0, "cannot draw below {}", to);
  return integers(x, 0, to - 1, key);
}

LAZULI_OP("aten::random.from", (Tensor x, int64_t from, optional<int64_t> to, Key key)) {
  require(!to || from < *to, "the range from {} is empty", from);
  return integers(x, from, to ? optional(*to - 1) : to, key);
}

LAZULI_IMPLICIT_OP("aten::bernoulli", (Tensor p, Key key)) {
  return bernoulli(p, checkedProbabilities(p), key);
}

LAZULI_IMPLICIT_OP("aten::dropout", (Tensor x, double p, bool training, Key key)) {
  if (!training || p == 0) return x;
  return call("aten::native_dropout", {x, Tensor(p), Tensor(true), key})[0];
}

}  // namespace lazuli::ops
