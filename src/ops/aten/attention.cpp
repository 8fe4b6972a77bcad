// Scaled dot-product attention with dropout, which PyTorch has no single CPU op for.

#include <cmath>

#include "ops/aten/random.h"
#include "ops/aten/softmax.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The gradient restates these. In a graph that holds both directions they are computed once.
struct Weights {
  Weights(const Tensor& query, const Tensor& key, const optional<Tensor>& mask, double p,
          bool causal, optional<double> givenScale, const Key& seed)
      : scale(givenScale ? *givenScale : 1 / std::sqrt(double(query.size(-1).pinned()))),
        p(p),
        probabilities(safeSoftmax(scores(query, key, mask, causal), {query.rank() - 1})),
        kept(keepMask(seed, probabilities.shape, p)) {}

  Tensor scores(const Tensor& query, const Tensor& key, const optional<Tensor>& mask,
                bool causal) const {
    require(key.rank() >= 2, "the key cannot have the shape {}", key.shape);
    Tensor x = matmul(query, transposed(key)) * scale;
    if (causal)
      x = where(positions(x.shape, x.rank() - 1) <= positions(x.shape, x.rank() - 2), x,
                -kInfinity);
    if (!mask) return x;
    return x + broadcast(mask->dtype == DType::Bool ? where(*mask, 0, full({}, -kInfinity, x.dtype))
                                                    : *mask,
                         x.shape);
  }

  Tensor dropped(const Tensor& x) const { return p == 0 ? x : dropout(x, kept, p); }

  double scale, p;
  Tensor probabilities, kept;
};

}  // namespace

LAZULI_FLOAT_OP("lazuli::attention", (Tensor query, Tensor key, Tensor value, optional<Tensor> mask,
                                      double p, bool causal, optional<double> scale, Key seed)) {
  Weights weights(query, key, mask, p, causal, scale, seed);
  Tensor result = matmul(weights.dropped(weights.probabilities), value);
  return p == 0 && result.shape == query.shape ? likeOperands(result, {query}) : result;
}

LAZULI_FLOAT_OP("lazuli::attention_backward",
                (Tensor grad, Tensor query, Tensor key, Tensor value, optional<Tensor> mask,
                 double p, bool causal, optional<double> scale, Key seed)) {
  Weights weights(query, key, mask, p, causal, scale, seed);
  Tensor forValue = matmul(transposed(weights.dropped(weights.probabilities)), grad);
  Tensor forScores =
      weights.scale * softmaxBackward(weights.dropped(matmul(grad, transposed(value))),
                                      weights.probabilities, {query.rank() - 1});
  return {likeOperands(matmul(forScores, key), {query}),
          likeOperands(matmul(transposed(forScores), query), {key}),
          likeOperands(forValue, {value})};
}

}  // namespace lazuli::ops
