// Layer norm, batch norm, group norm and their gradients.

#include <algorithm>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

struct Moments {
  Moments(const Tensor& x, const Ints& dims, const Scalar& eps)
      : center(mean(x, dims)),
        variance(mean(square(x - center), dims)),
        inverseDeviation(rsqrt(variance + eps)) {}

  Tensor center, variance, inverseDeviation;
};

/// The gradient of `x`, given that of `unit`, which is `x` standardised along `dims`, and before
/// the division by the deviation.
Tensor standardizeBackward(const Tensor& grad, const Tensor& unit, const Ints& dims) {
  return grad - mean(grad, dims) - unit * mean(grad * unit, dims);
}

Ints layerDims(const Tensor& x, const Shape& layer, const optional<Tensor>& weight,
               const optional<Tensor>& bias) {
  require(!layer.empty() && layer.size() <= x.shape.size() &&
              std::equal(layer.rbegin(), layer.rend(), x.shape.rbegin()),
          "the shape {} does not end in {}", x.shape, layer);
  requireFloats({weight, bias});
  for (const optional<Tensor>& parameter : {weight, bias})
    require(!parameter || parameter->shape == layer, "the weight and the bias need the shape {}",
            layer);
  return range(x.rank() - std::ssize(layer), x.rank());
}

Tensor perChannel(const optional<Tensor>& vector, const Tensor& x) {
  require(vector && vector->shape == Shape{x.size(1)}, "needs one value for each channel of {}",
          x.shape);
  requireFloats({vector});
  return along(*vector, 1, x.rank());
}

struct BatchNorm {
  Tensor output, savedMean, savedInverseDeviation;
  optional<Tensor> runningMean, runningVariance;
};

/// One multiplication and one addition, which a convolution before it can absorb.
Tensor batchNormInference(Tensor x, optional<Tensor> weight, optional<Tensor> bias,
                          optional<Tensor> center, optional<Tensor> variance, Scalar eps) {
  auto define = [&] {
    Tensor scale = rsqrt(perChannel(variance, x) + eps);
    if (weight) scale = scale * perChannel(weight, x);
    Tensor shift = -perChannel(center, x) * scale;
    return Tensors{x * scale + (bias ? shift + perChannel(bias, x) : shift)};
  };
  return composite("batch_norm_inference",
                   {{"input", x},
                    {"weight", weight},
                    {"bias", bias},
                    {"mean", center},
                    {"variance", variance},
                    {"eps", eps}},
                   {}, define)[0];
}

/// The result, and the batch's mean, variance and inverse deviation.
Tensors batchNormTraining(Tensor x, optional<Tensor> weight, optional<Tensor> bias, Scalar eps) {
  auto define = [&] {
    const Ints dims = besideChannels(x.rank());
    auto [center, variance, inverseDeviation] = Moments(x, dims, eps);
    // A channel that is constant must give zeros, and not its mean's rounding over the root of eps.
    center = where(isInfinite(center), center, center + mean(x - center, dims));
    Tensor y =
        (x - center) * (weight ? inverseDeviation * perChannel(weight, x) : inverseDeviation);
    return Tensors{bias ? y + perChannel(bias, x) : y, center, variance, inverseDeviation};
  };
  return composite("batch_norm_training",
                   {{"input", x}, {"weight", weight}, {"bias", bias}, {"eps", eps}}, {}, define);
}

BatchNorm batchNorm(const Tensor& x, const optional<Tensor>& weight, const optional<Tensor>& bias,
                    const optional<Tensor>& runningMean, const optional<Tensor>& runningVariance,
                    bool training, const Scalar& momentum, const Scalar& eps) {
  require(x.rank() >= 2 && x.numel() != 0, "cannot normalise the shape {}", x.shape);
  auto laidOut = [&](const Tensor& y) { return channelsLastIf(looksChannelsLast(x), y); };
  if (!training) {
    Tensor none = full({0}, 0, x.dtype);
    return {laidOut(batchNormInference(x, weight, bias, runningMean, runningVariance, eps)), none,
            none, runningMean, runningVariance};
  }
  Tensors parts = batchNormTraining(x, weight, bias, eps);
  const Tensor &center = parts[1], &variance = parts[2];
  BatchNorm result{laidOut(parts[0]), flat(center), flat(parts[3])};
  auto blend = [&](const Tensor& running, const Tensor& now) {
    return flat(momentum * now + (1 - momentum) * perChannel(running, x));
  };
  Size count = countAlong(x, besideChannels(x.rank()));
  if (runningMean) result.runningMean = blend(*runningMean, center);
  if (runningVariance)
    result.runningVariance = blend(*runningVariance, variance * count / (count - 1));
  return result;
}

/// `[batch, groups, channels of a group, ...]`.
Tensor inGroups(const Tensor& x, int64_t groups) {
  require(x.rank() >= 2 && groups > 0 && x.shape[1] % groups == 0,
          "cannot split the channels of {} into {} groups", x.shape, groups);
  return splitDim(x, 1, groups);
}

}  // namespace

LAZULI_NORM_OP("aten::native_layer_norm", (Tensor x, Shape layer, optional<Tensor> weight,
                                           optional<Tensor> bias, Scalar eps)) {
  Ints dims = layerDims(x, layer, weight, bias);
  auto define = [&] {
    Moments moments(x, dims, eps);
    Tensor y = (x - moments.center) * moments.inverseDeviation;
    if (weight) y = y * *weight;
    return Tensors{bias ? y + *bias : y, moments.center, moments.inverseDeviation};
  };
  Tensors parts =
      composite("layer_norm", {{"input", x}, {"weight", weight}, {"bias", bias}, {"eps", eps}},
                {{"dims", dims}}, define);
  return {parts[0], parts[1], parts[2]};
}

LAZULI_NORM_OP("aten::native_layer_norm_backward",
               (Tensor grad, Tensor x, Shape layer, Tensor center, Tensor inverseDeviation,
                optional<Tensor> weight, optional<Tensor> bias, std::vector<bool> wanted)) {
  Ints dims = layerDims(x, layer, weight, bias), outer = range(0, dims[0]);
  Tensor unit = (x - center) * inverseDeviation;
  return masked(wanted,
                {standardizeBackward(weight ? grad * *weight : grad, unit, dims) * inverseDeviation,
                 reshape(sum(grad * unit, outer), layer), reshape(sum(grad, outer), layer)});
}

LAZULI_NORM_OP("aten::native_batch_norm",
               (Tensor x, optional<Tensor> weight, optional<Tensor> bias,
                optional<Tensor> runningMean, optional<Tensor> runningVariance, bool training,
                Scalar momentum, Scalar eps)) {
  require(!training || !(runningMean || runningVariance),
          "cannot update running statistics; use _native_batch_norm_legit_functional");
  BatchNorm result =
      batchNorm(x, weight, bias, runningMean, runningVariance, training, momentum, eps);
  return {result.output, result.savedMean, result.savedInverseDeviation};
}

LAZULI_NORM_OP("aten::_native_batch_norm_legit_functional",
               (Tensor x, optional<Tensor> weight, optional<Tensor> bias, Tensor runningMean,
                Tensor runningVariance, bool training, Scalar momentum, Scalar eps)) {
  BatchNorm result =
      batchNorm(x, weight, bias, runningMean, runningVariance, training, momentum, eps);
  return {result.output, result.savedMean, result.savedInverseDeviation, result.runningMean,
          result.runningVariance};
}

LAZULI_NORM_OP("aten::native_batch_norm_backward",
               (Tensor grad, Tensor x, optional<Tensor> weight, optional<Tensor> runningMean,
                optional<Tensor> runningVariance, optional<Tensor> savedMean,
                optional<Tensor> savedInverseDeviation, bool training, Scalar eps,
                std::vector<bool> wanted)) {
  Tensor center = perChannel(training ? savedMean : runningMean, x);
  Tensor inverseDeviation =
      training ? perChannel(savedInverseDeviation, x) : rsqrt(perChannel(runningVariance, x) + eps);
  Ints dims = besideChannels(x.rank());
  Tensor unit = (x - center) * inverseDeviation;
  Tensor scale = weight ? inverseDeviation * perChannel(weight, x) : inverseDeviation;
  Tensor forInput = (training ? standardizeBackward(grad, unit, dims) : grad) * scale;
  return masked(wanted, {channelsLastIf(looksChannelsLast(x), forInput),
                         flat(sum(grad * unit, dims)), flat(sum(grad, dims))});
}

LAZULI_IMPLICIT_OP("aten::layer_norm",
                   (Any x, Any layer, Any weight, Any bias, Any eps, Ignored /*cudnn*/)) {
  return call("aten::native_layer_norm", {x, layer, weight, bias, eps})[0];
}

LAZULI_IMPLICIT_OP("aten::batch_norm", (Any x, Any weight, Any bias, Any center, Any variance,
                                        Any training, Any momentum, Any eps, Ignored /*cudnn*/)) {
  return call("aten::native_batch_norm",
              {x, weight, bias, center, variance, training, momentum, eps})[0];
}

LAZULI_IMPLICIT_OP("aten::_native_batch_norm_legit_no_training",
                   (Tensor x, Any weight, Any bias, Any center, Any variance, Any momentum,
                    Any eps)) {
  Results results = call("aten::native_batch_norm",
                         {x, weight, bias, center, variance, Tensor(false), momentum, eps});
  // PyTorch's tracing gives the empty statistics the input's dtype.
  return {results[0], results[1].to(x.dtype), results[2].to(x.dtype)};
}

LAZULI_OP("aten::_native_batch_norm_legit.no_stats",
          (Any x, Any weight, Any bias, Any training, Any momentum, Any eps)) {
  return call("aten::native_batch_norm", {x, weight, bias, {}, {}, training, momentum, eps});
}

LAZULI_NORM_OP("aten::_batch_norm_with_update_functional",
               (Tensor x, optional<Tensor> weight, optional<Tensor> bias, Tensor runningMean,
                Tensor runningVariance, Scalar momentum, Scalar eps)) {
  BatchNorm result = batchNorm(x, weight, bias, runningMean, runningVariance, true, momentum, eps);
  return {result.output,
          result.savedMean,
          result.savedInverseDeviation,
          full({0}, 0, DType::UInt8),
          result.runningMean,
          result.runningVariance};
}

LAZULI_OP("aten::batch_norm_backward",
          (Any grad, Any x, Any weight, Any runningMean, Any runningVariance, Any savedMean,
           Any savedInverseDeviation, Any training, Any eps, Any wanted, Ignored /*reserve*/)) {
  return call("aten::native_batch_norm_backward",
              {grad, x, weight, runningMean, runningVariance, savedMean, savedInverseDeviation,
               training, eps, wanted});
}

LAZULI_NORM_OP("aten::native_group_norm",
               (Tensor x, optional<Tensor> weight, optional<Tensor> bias, Size /*batch*/,
                Size /*channels*/, Size /*area*/, int64_t groups, Scalar eps)) {
  auto define = [&] {
    Tensor grouped = inGroups(x, groups);
    Moments moments(grouped, range(2, grouped.rank()), eps);
    Tensor y = reshape((grouped - moments.center) * moments.inverseDeviation, x.shape);
    if (weight) y = y * perChannel(weight, x);
    return Tensors{bias ? y + perChannel(bias, x) : y,
                   reshape(moments.center, {x.shape[0], groups}),
                   reshape(moments.inverseDeviation, {x.shape[0], groups})};
  };
  Tensors parts =
      composite("group_norm", {{"input", x}, {"weight", weight}, {"bias", bias}, {"eps", eps}},
                {{"groups", groups}}, define);
  return {channelsLastIf(looksChannelsLast(x), parts[0]), parts[1], parts[2]};
}

LAZULI_NORM_OP("aten::native_group_norm_backward",
               (Tensor grad, Tensor x, Tensor center, Tensor inverseDeviation,
                optional<Tensor> weight, Size /*batch*/, Size /*channels*/, Size /*area*/,
                int64_t groups, std::vector<bool> wanted)) {
  Tensor grouped = inGroups(x, groups);
  Shape perGroup{x.shape[0], groups};
  perGroup.resize(grouped.rank(), 1);
  Tensor scale = reshape(inverseDeviation, perGroup),
         unit = (grouped - reshape(center, perGroup)) * scale;
  Tensor forUnit = inGroups(weight ? grad * perChannel(weight, x) : grad, groups);
  Tensor forInput = standardizeBackward(forUnit, unit, range(2, unit.rank())) * scale;
  Ints dims = besideChannels(x.rank());
  return masked(wanted, {channelsLastIf(looksChannelsLast(x), reshape(forInput, x.shape)),
                         flat(sum(grad * reshape(unit, x.shape), dims)), flat(sum(grad, dims))});
}

}  // namespace lazuli::ops
