// Scaled dot-product attention with dropout, which PyTorch has no single CPU op for.

#include <cmath>

#include "ops/aten/random.h"
#include "ops/aten/softmax.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The weights stay in float32, and so then does what they multiply.
Tensor wide(const Tensor& x) { return x.to(widened(x.dtype)); }

double scaleOf(const Tensor& query, optional<double> given) {
  return given ? *given : 1 / std::sqrt(double(query.size(-1).pinned()));
}

std::vector<CompositeSetting> settingsOf(double scale, double p, bool causal) {
  return {{"scale", scale}, {"dropout", p}, {"causal", causal}};
}

/// The gradient restates these. In a graph that holds both directions they are computed once.
struct Weights {
  Weights(const Tensor& query, const Tensor& key, const optional<Tensor>& mask, double p,
          bool causal, optional<double> givenScale, const Key& seed)
      : scale(scaleOf(query, givenScale)),
        p(p),
        probabilities(safeSoftmax(scores(query, key, mask, causal), {query.rank() - 1})),
        kept(p == 0 ? Tensor(true) : keepMask(seed, probabilities.shape, p)) {}

  Tensor scores(const Tensor& query, const Tensor& key, const optional<Tensor>& mask,
                bool causal) const {
    require(isFloat(query.dtype), "is not defined for {}", query.dtype);
    require(key.rank() >= 2, "the key cannot have the shape {}", key.shape);
    Tensor x = matmul(query, transposed(key)) * scale;
    if (causal)
      x = where(positions(x.shape, x.rank() - 1) <= positions(x.shape, x.rank() - 2), x,
                -kInfinity);
    if (!mask) return x;
    return x + broadcast(mask->dtype == DType::Bool ? where(*mask, 0, full({}, -kInfinity, x.dtype))
                                                    : mask->to(x.dtype),
                         x.shape);
  }

  Tensor dropped(const Tensor& x) const { return p == 0 ? x : dropout(x, kept, p); }

  double scale, p;
  Tensor probabilities, kept;
};

/// A key or a value with the query's leading dimensions, of which it may share heads.
Tensor forEachHead(const Tensor& x, const Tensor& query) {
  require(x.rank() >= 2 && query.rank() >= 2, "needs matrices, not the shape {}", x.shape);
  Shape shape = query.shape;
  std::copy(x.shape.end() - 2, x.shape.end(), shape.end() - 2);
  if (x.rank() < 3 || x.rank() != query.rank() || x.size(-3) == query.size(-3))
    return broadcast(x, shape);
  Shape grouped = shape;
  grouped.end()[-3] = query.size(-3) / x.size(-3);
  grouped.insert(grouped.end() - 3, x.size(-3));
  return reshape(broadcast(unsqueeze(x, x.rank() - 2), grouped), shape);
}

/// The gradient of `forEachHead`, for the four dimensions that flash attention has.
Tensor sumOverHeads(const Tensor& grad, const Tensor& x) {
  if (grad.shape == x.shape) return likeOperands(grad, {x});
  require(x.rank() == 4 && grad.rank() == 4, "needs four dimensions, not the shape {}", x.shape);
  Shape grouped = x.shape;
  grouped.insert(grouped.begin() + 2, grad.shape[1] / x.shape[1]);
  return reshape(sum(reshape(grad, grouped), {2}), x.shape);
}

}  // namespace

LAZULI_CONTRACTING_OP("lazuli::attention lazuli::keyed_attention",
                      (Tensor query, Tensor key, Tensor value, optional<Tensor> mask, double p,
                       bool causal, optional<double> scale, Key seed)) {
  key = forEachHead(key, query), value = forEachHead(value, query);
  auto define = [&] {
    Weights weights(query, key, mask, p, causal, scale, seed);
    return Tensors{matmul(weights.dropped(weights.probabilities), wide(value))};
  };
  Tensor result =
      composite("attention",
                {{"query", query}, {"key", key}, {"value", value}, {"mask", mask}, {"seed", seed}},
                settingsOf(scaleOf(query, scale), p, causal), define)[0];
  return p == 0 && result.shape == query.shape ? likeOperands(result, {query}) : result;
}

LAZULI_CONTRACTING_OP("lazuli::attention_backward lazuli::keyed_attention_backward",
                      (Tensor grad, Tensor query, Tensor givenKey, Tensor givenValue,
                       optional<Tensor> mask, double p, bool causal, optional<double> scale,
                       Key seed)) {
  Tensor key = forEachHead(givenKey, query), value = forEachHead(givenValue, query);
  auto define = [&] {
    Weights weights(query, key, mask, p, causal, scale, seed);
    Tensor forValue = matmul(transposed(weights.dropped(weights.probabilities)), wide(grad));
    Tensor forScores =
        weights.scale * softmaxBackward(weights.dropped(matmul(grad, transposed(value))),
                                        weights.probabilities, {query.rank() - 1});
    return Tensors{matmul(forScores, wide(key)), matmul(transposed(forScores), wide(query)),
                   forValue};
  };
  Tensors grads = composite("attention_backward",
                            {{"grad", grad},
                             {"query", query},
                             {"key", key},
                             {"value", value},
                             {"mask", mask},
                             {"seed", seed}},
                            settingsOf(scaleOf(query, scale), p, causal), define);
  return {likeOperands(grads[0], {query}), sumOverHeads(grads[1], givenKey),
          sumOverHeads(grads[2], givenValue)};
}

LAZULI_IMPLICIT_OP("aten::scaled_dot_product_attention",
                   (Tensor query, Tensor key, Tensor value, Any mask, Any p, Any causal, Any scale,
                    Ignored /*groupedQuery*/, Key seed)) {
  return call("lazuli::attention", {query, key, value, mask, p, causal, scale, seed});
}

LAZULI_IMPLICIT_OP("aten::_scaled_dot_product_flash_attention_for_cpu",
                   (Tensor query, Tensor key, Tensor value, double p, bool causal,
                    optional<Tensor> mask, optional<double> scale)) {
  require(p == 0, "has no dropout");
  Tensor keys = forEachHead(key, query);
  Tensor scores =
      Weights(query, keys, mask, 0, causal, scale, {0}).scores(query, keys, mask, causal);
  return {call("aten::scaled_dot_product_attention", {query,
                                                      key,
                                                      value,
                                                      mask,
                                                      Tensor(0.0),
                                                      Tensor(causal),
                                                      optional<Tensor>(scale),
                                                      {},
                                                      Tensor(0)})[0],
          call("aten::logsumexp", {scores, sizes({-1}), Tensor(false)})[0]};
}

LAZULI_IMPLICIT_OP("aten::_scaled_dot_product_flash_attention_for_cpu_backward",
                   (Any grad, Tensor query, Tensor key, Tensor value, Ignored /*result*/,
                    Ignored /*logSums*/, double p, Any causal, Any mask, Any scale)) {
  require(p == 0, "has no dropout");
  return call("lazuli::attention_backward",
              {grad, query, key, value, mask, Tensor(0.0), causal, scale, Tensor(0)});
}

}  // namespace lazuli::ops
