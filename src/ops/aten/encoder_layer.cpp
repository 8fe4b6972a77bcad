// The fused ops that PyTorch's own attention and encoder layers call in inference.

#include <cmath>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor dense(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return call("aten::linear", {x, weight, bias})[0];
}

/// True where a query may look. `kind` is 0 for a mask of queries by keys, 1 for one of sequences
/// by keys, and 2 for a whole one.
Tensor visibleKeys(const Tensor& mask, optional<int64_t> kind) {
  require(kind.has_value() && mask.rank() == (kind == 2 ? 4 : 2), "needs the type of its mask");
  Tensor visible = ~mask.to(DType::Bool);
  return kind == 1 ? reshape(visible, {mask.shape[0], 1, 1, mask.shape[1]}) : visible;
}

}  // namespace

LAZULI_OP("aten::_native_multi_head_attention",
          (Tensor query, Tensor key, Tensor value, Size width, int64_t heads, Tensor weight,
           Tensor bias, Tensor outWeight, Tensor outBias, optional<Tensor> mask, bool wantsWeights,
           bool averages, optional<int64_t> maskKind)) {
  require(query.rank() == 3 && query.shape == key.shape && key.shape == value.shape &&
              query.numel() > 0 && query.shape[2] == width && heads > 0 && width % heads == 0 &&
              weight.shape == Shape{3 * width, width} && bias.shape == Shape{3 * width},
          "the shapes {} and {} do not fit {} heads", query.shape, weight.shape, heads);
  auto project = [&](const Tensor& x, int part) {
    Tensor y =
        dense(x, narrow(weight, 0, part * width, width), narrow(bias, 0, part * width, width));
    return swapDims(splitDim(y, 2, heads), 1, 2);
  };
  const Tensor q = project(query, 0), k = project(key, 1), v = project(value, 2);
  const optional<Tensor> visible = mask ? optional(visibleKeys(*mask, maskKind)) : std::nullopt;
  Tensor mixed =
      call("lazuli::attention", {q, k, v, visible, Tensor(0.0), Tensor(false), {}, Tensor(0)})[0];
  // Unlike PyTorch's other attention, this one gives NaN for a query that sees no key.
  if (visible) mixed = where(reduce(Fn::Max, *visible, {visible->rank() - 1}), mixed, kNan);
  Tensor result = dense(reshape(swapDims(mixed, 1, 2), query.shape), outWeight, outBias);
  if (!wantsWeights) return {result, Operand()};
  Tensor scores = matmul(q, transposed(k)) / std::sqrt(double(q.shape[3].pinned()));
  if (visible) scores = where(*visible, scores, -kInfinity);
  Tensor weights = call("aten::_softmax", {scores, Tensor(-1), Tensor(false)})[0];
  return {result, (averages ? squeeze(mean(weights, {1}), {1}) : weights).to(query.dtype)};
}

LAZULI_OP("aten::_transformer_encoder_layer_fwd",
          (Tensor x, Size width, int64_t heads, Tensor weight, Tensor bias, Tensor outWeight,
           Tensor outBias, bool usesGelu, bool normalizesFirst, Scalar eps, Tensor firstScale,
           Tensor firstShift, Tensor secondScale, Tensor secondShift, Tensor upWeight,
           Tensor upBias, Tensor downWeight, Tensor downBias, optional<Tensor> mask,
           optional<int64_t> maskKind)) {
  auto residual = [&](const Tensor& scale, const Tensor& shift, const auto& block) {
    auto normalize = [&](const Tensor& y) {
      return call("aten::native_layer_norm", {y, sizes({width}), scale, shift, eps})[0];
    };
    x = normalizesFirst ? x + block(normalize(x)) : normalize(x + block(x));
  };
  residual(firstScale, firstShift, [&](const Tensor& y) {
    return call("aten::_native_multi_head_attention",
                {y, y, y, Tensor(width), Tensor(heads), weight, bias, outWeight, outBias, mask,
                 Tensor(false), Tensor(false), optional<Tensor>(maskKind)})[0];
  });
  residual(secondScale, secondShift, [&](const Tensor& y) {
    Tensor wide = dense(y, upWeight, upBias);
    wide =
        usesGelu ? call("aten::gelu", {wide, Operand(std::string("none"))})[0] : maximum(wide, 0);
    return dense(wide, downWeight, downBias);
  });
  return x;
}

}  // namespace lazuli::ops
