// Conversions between floats and the integers that stand for them: those of PyTorch's exported
// quantization (PT2E), and torchao's. Each rounds where the library's own Python does.

#include "ops/builder/blocks.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// An element-wise op of PyTorch's, for its promotion, its rounding and its strides.
Tensor eagerly(std::string_view op, const Tensor& a, const Tensor& b) {
  Operand::List arguments{a, b};
  if (op == "aten::add.Tensor" || op == "aten::sub.Tensor") arguments.emplace_back(Tensor(1));
  return call(op, arguments)[0];
}

struct IntegerRange {
  IntegerRange(DType dtype, optional<int64_t> lowest, optional<int64_t> highest) {
    require(category(dtype) == 1 && dtype != DType::Int64, "cannot quantize to {}", dtype);
    low = lowest.value_or(lowestInteger(dtype)), high = highest.value_or(highestInteger(dtype));
    require(low >= lowestInteger(dtype) && high <= highestInteger(dtype),
            "{} to {} is no range of {}", low, high, dtype);
  }

  Tensor clamped(const Tensor& x) const {
    return clamp(x.to(widened(x.dtype)), low, high).to(x.dtype);
  }

  int64_t low, high;
};

Tensor roundedEagerly(const Tensor& x) { return call("aten::round", {x})[0]; }

void requireQuantizable(const Tensor& x) {
  require(widened(x.dtype) == DType::Float32, "cannot quantize {}", x.dtype);
}

Tensor quantize(const Tensor& x, const Tensor& inverseScale, const Tensor& zero,
                const IntegerRange& range, DType dtype) {
  requireQuantizable(x);
  Tensor steps = roundedEagerly(eagerly("aten::mul.Tensor", x, inverseScale));
  return range.clamped(eagerly("aten::add.Tensor", steps, zero)).to(dtype);
}

Tensor dequantize(const Tensor& x, const Tensor& scale, const optional<Tensor>& zero, DType dtype) {
  Tensor steps = x.to(dtype);
  return eagerly("aten::mul.Tensor", zero ? eagerly("aten::sub.Tensor", steps, *zero) : steps,
                 scale)
      .to(dtype);
}

/// What `.item()` gives.
Tensor asNumber(const Tensor& single) {
  require(single.numel() == 1, "needs one number, not the shape {}", single.shape);
  Tensor number =
      single.weak ? single
                  : reshape(single, {}).to(isFloat(single.dtype) ? DType::Float64 : DType::Int64);
  number.weak = true;
  return number;
}

Tensor quantizeTensor(const Tensor& x, const Tensor& scale, const Tensor& zero,
                      const IntegerRange& range, DType dtype) {
  optional<double> known = scale.constant();
  require(known != 0, "its scale is zero");
  Tensor inverse = known ? Tensor(1 / *known) : asNumber(1 / asNumber(scale).to(DType::Float64));
  return likeOperands(quantize(x.to(widened(x.dtype)), inverse, asNumber(zero), range, dtype), {x});
}

Tensor dequantizeTensor(const Tensor& x, const Tensor& scale, const Tensor& zero, DType dtype,
                        optional<DType> result) {
  require(x.dtype == dtype && category(dtype) == 1 && dtype != DType::Int64, "expected {}, not {}",
          dtype, x.dtype);
  require(isFloat(result.value_or(DType::Float32)), "gives only floats");
  return likeOperands(
      dequantize(x, asNumber(scale), asNumber(zero), result.value_or(DType::Float32)), {x});
}

Tensor byChannel(const Tensor& parameters, const Tensor& x, int64_t axis) {
  require(x.rank() > 0 && parameters.rank() > 0, "needs a dimension of channels");
  return along(reshape(parameters, {parameters.shape[0]}), wrapDim(axis, x.rank()), x.rank());
}

Blocks blocksOf(const Tensor& x, const Shape& block) {
  require(std::ssize(block) == x.rank() && x.rank() > 0 && x.numel() != 0,
          "blocks of {} do not suit the shape {}", block, x.shape);
  Shape counts;
  for (size_t dim = 0; dim < block.size(); ++dim) {
    require(block[dim] > 0 && x.shape[dim] % block[dim] == 0,
            "blocks of {} do not suit the shape {}", block, x.shape);
    counts.push_back(block[dim] == 1              ? x.shape[dim]
                     : block[dim] == x.shape[dim] ? 1
                                                  : x.shape[dim] / block[dim].pinned());
  }
  return {x.shape, counts};
}

}  // namespace

LAZULI_OP(
    "quantized_decomposed::quantize_per_tensor quantized_decomposed::quantize_per_tensor.tensor",
    (Tensor x, Tensor scale, Tensor zero, int64_t low, int64_t high, DType dtype)) {
  return quantizeTensor(x, scale, zero, {dtype, low, high}, dtype);
}

LAZULI_OP(
    "quantized_decomposed::dequantize_per_tensor "
    "quantized_decomposed::dequantize_per_tensor.tensor",
    (Tensor x, Tensor scale, Tensor zero, Ignored /*low*/, Ignored /*high*/, DType dtype,
     optional<DType> result)) {
  return dequantizeTensor(x, scale, zero, dtype, result);
}

LAZULI_OP("quantized_decomposed::quantize_per_channel",
          (Tensor x, Tensor scales, Tensor zeros, int64_t axis, int64_t low, int64_t high,
           DType dtype)) {
  Tensor inverse = call("aten::reciprocal", {byChannel(scales, x, axis)})[0];
  return likeOperands(quantize(x.to(widened(x.dtype)), inverse, byChannel(zeros, x, axis),
                               {dtype, low, high}, dtype),
                      {x});
}

LAZULI_OP("quantized_decomposed::dequantize_per_channel",
          (Tensor x, Tensor scales, optional<Tensor> zeros, int64_t axis, int64_t low, int64_t high,
           DType dtype, optional<DType> result)) {
  IntegerRange(dtype, low, high);
  require(x.dtype == dtype && isFloat(scales.dtype), "expected {}, not {}", dtype, x.dtype);
  Tensor scale = byChannel(scales, x, axis), steps = x;
  // Eager subtracts in the integers' own type. Where that is wide, floats give the same.
  const bool staysExact =
      byteWidth(dtype) == 1 && !isHalf(scale.dtype) && (!zeros || byteWidth(zeros->dtype) >= 4);
  if (staysExact) {
    // A scale of float64 would change a product of these by no more than its own rounding to
    // float32.
    Tensor real = dequantize(
        x, scale.to(DType::Float32),
        zeros ? optional(byChannel(*zeros, x, axis).to(DType::Float32)) : zeros, DType::Float32);
    return likeOperands(real.to(result.value_or(DType::Float32)), {x});
  }
  if (zeros) steps = eagerly("aten::sub.Tensor", x, byChannel(*zeros, x, axis));
  return likeOperands(eagerly("aten::mul.Tensor", steps, scale).to(result.value_or(DType::Float32)),
                      {x});
}

LAZULI_OP("quantized_decomposed::choose_qparams.tensor",
          (Tensor x, int64_t low, int64_t high, double least, DType dtype)) {
  IntegerRange range(dtype, low, high);
  require(x.dtype == DType::Float32 && x.numel() != 0 && low <= 0 && high >= 0 && low < high,
          "needs float32, and a range around 0");
  Tensor below = minimum(reduce(Fn::Min, flat(x), {0}), 0),
         above = maximum(reduce(Fn::Max, flat(x), {0}), 0),
         scale = maximum((above - below) / double(high - low), least);
  return {scale.to(DType::Float64), range.clamped(low - round(below / scale)).to(DType::Int64)};
}

// PyTorch takes torchao's three apart. `lazy/torchao.cpp` keeps them whole, which saves tracing.

LAZULI_IMPLICIT_OP("torchao::quantize_affine",
                   (Tensor x, Shape block, Tensor scale, optional<Tensor> zero, DType dtype,
                    optional<int64_t> low, optional<int64_t> high)) {
  Blocks blocks = blocksOf(x, block);
  require(zero && isFloat(scale.dtype), "needs a zero point, and a scale of floats");
  Tensor inverse = call("aten::reciprocal", {reshape(scale, blocks.parameters)})[0];
  Tensor integers = quantize(reshape(x, blocks.split), inverse, reshape(*zero, blocks.parameters),
                             {dtype, low, high}, dtype);
  return likeOperands(reshape(integers, x.shape), {x});
}

LAZULI_IMPLICIT_OP("torchao::dequantize_affine",
                   (Tensor x, Shape block, Tensor scale, optional<Tensor> zero, DType dtype,
                    optional<int64_t> low, optional<int64_t> high, DType result)) {
  IntegerRange(dtype, low, high);
  require(x.dtype == dtype && widened(result) == DType::Float32, "cannot dequantize {} to {}",
          x.dtype, result);
  Blocks blocks = blocksOf(x, block);
  if (zero) zero = reshape(*zero, blocks.parameters).to(result);
  return likeOperands(
      reshape(dequantize(reshape(x, blocks.split), reshape(scale, blocks.parameters), zero, result),
              x.shape),
      {x});
}

LAZULI_IMPLICIT_OP("torchao::choose_qparams_affine",
                   (optional<Tensor> given, std::string mapping, Shape block, DType dtype,
                    optional<int64_t> low, optional<int64_t> high, optional<double> least,
                    optional<DType> scaleType, optional<DType> zeroType, bool keepsDims)) {
  require(given && (mapping == "SYMMETRIC" || mapping == "ASYMMETRIC") && zeroType,
          "has no such mapping");
  const Tensor& x = *given;
  requireQuantizable(x);
  const IntegerRange range(dtype, low, high);
  Blocks blocks = blocksOf(x, block);
  Shape counts, reduced;
  for (size_t dim = 0; dim < block.size(); ++dim) {
    counts.push_back(block[dim] == x.shape[dim] ? 1 : x.shape[dim] / block[dim]);
    if (block[dim] == 1 || block[dim] != x.shape[dim]) reduced.push_back(counts.back());
  }
  require(!blocks.inner.empty(), "needs blocks of several elements");
  auto extreme = [&](Fn fn) {
    Tensor found = reduce(fn, reshape(x, blocks.split).to(DType::Float32), blocks.inner);
    return reshape(binary(fn, found, 0), keepsDims ? counts : reduced).to(x.dtype);
  };
  const Tensor below = extreme(Fn::Min), above = extreme(Fn::Max);
  const auto span = double(range.high - range.low);
  const bool isSymmetric = mapping == "SYMMETRIC";
  Tensor scale =
      isSymmetric
          ? eagerly("aten::div.Tensor",
                    eagerly("aten::maximum", call("aten::neg", {below})[0], above), span / 2)
          : eagerly("aten::div.Tensor", eagerly("aten::sub.Tensor", above, below), span);
  scale = eagerly("aten::clamp_min", scale,
                  least.value_or(x.dtype == DType::Float16 ? 0x1p-14 : 0x1p-126));
  Tensor zero =
      isSymmetric
          ? full(scale.shape, (range.high + range.low + 1) / 2, x.dtype)
          : range.clamped(eagerly("aten::sub.Tensor", range.low,
                                  roundedEagerly(eagerly("aten::div.Tensor", below, scale))));
  return {scale.to(scaleType.value_or(x.dtype)), zero.to(*zeroType)};
}

}  // namespace lazuli::ops
