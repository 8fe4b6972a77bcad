// Loss functions and their gradients. PyTorch builds the others from simpler ops.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

constexpr int64_t kNone = 0, kMean = 1;

Tensor reduceLoss(const Tensor& losses, int64_t reduction) {
  if (reduction == kNone) return losses;
  return reduction == kMean ? sumAll(losses) / losses.numel() : sumAll(losses);
}

Tensor perElement(const Tensor& grad, const Tensor& x, int64_t reduction) {
  return reduction == kMean ? grad / x.numel() : grad;
}

/// The labels of a batch of scores, whose classes lie along `dim`.
struct Labels {
  Labels(const Tensor& scores, const Tensor& target, const optional<Tensor>& classWeights,
         int64_t ignored)
      : dim(scores.rank() > 1), counted(target != ignored), weights(full({}, 1, scores.dtype)) {
    Size classes = scores.size(dim);
    Shape shape = scores.shape;
    shape.erase(shape.begin() + dim);
    require(target.shape == shape && target.dtype == DType::Int64,
            "scores of shape {} need int64 labels of shape {}, not {} of {}", scores.shape, shape,
            target.dtype, target.shape);
    checkAll(~counted | ((target >= 0) & (target < classes)), target, "target {} is out of bounds",
             true);
    if (!classWeights) return;
    require(classWeights->shape == Shape{classes}, "needs a weight for each of {} classes",
            classes);
    weights = gather(*classWeights, {shape, {-1}, {target}});
  }

  int64_t dim;
  Tensor counted, weights;
};

}  // namespace

LAZULI_FLOAT_OP("aten::nll_loss_forward aten::nll_loss2d_forward",
                (Tensor scores, Tensor target, optional<Tensor> classWeights, int64_t reduction,
                 int64_t ignored)) {
  Labels labels(scores, target, classWeights, ignored);
  Ints follows = range(0, target.rank());
  follows.insert(follows.begin() + labels.dim, -1);
  Tensor losses =
      where(labels.counted, -gather(scores, {target.shape, follows, {target}}) * labels.weights, 0);
  if (reduction == kNone && target.rank() > 0) return {losses, full({}, 0, scores.dtype)};
  Tensor total = sumAll(where(labels.counted, labels.weights, 0));
  return {reduction == kMean ? sumAll(losses) / total : sumAll(losses), total};
}

LAZULI_FLOAT_OP("aten::nll_loss_backward aten::nll_loss2d_backward",
                (Tensor grad, Tensor scores, Tensor target, optional<Tensor> classWeights,
                 int64_t reduction, int64_t ignored, Tensor total)) {
  Labels labels(scores, target, classWeights, ignored);
  Tensor share =
      where(labels.counted, -(reduction == kMean ? grad / total : grad) * labels.weights, 0);
  return where(positions(scores.shape, labels.dim) == unsqueeze(target, labels.dim),
               unsqueeze(share, labels.dim), 0);
}

LAZULI_FLOAT_OP("aten::mse_loss", (Tensor x, Tensor target, int64_t reduction)) {
  return reduceLoss(likeOperands(square(x - target), {x, target}), reduction);
}

LAZULI_FLOAT_OP("aten::mse_loss_backward",
                (Tensor grad, Tensor x, Tensor target, int64_t reduction)) {
  return 2 * (x - target) * perElement(grad, x, reduction);
}

LAZULI_FLOAT_OP("aten::smooth_l1_loss", (Tensor x, Tensor target, int64_t reduction, double beta)) {
  require(beta >= 0, "beta must not be negative");
  Tensor distance = abs(x - target);
  Tensor losses = where(distance < beta, 0.5 * square(distance) / beta, distance - 0.5 * beta);
  return reduceLoss(likeOperands(losses, {x, target}), reduction);
}

LAZULI_FLOAT_OP("aten::smooth_l1_loss_backward",
                (Tensor grad, Tensor x, Tensor target, int64_t reduction, double beta)) {
  return clamp((x - target) / beta, -1, 1) * perElement(grad, x, reduction);
}

LAZULI_FLOAT_OP("aten::binary_cross_entropy_with_logits",
                (Tensor x, Tensor target, optional<Tensor> weight, optional<Tensor> positiveWeight,
                 int64_t reduction)) {
  Tensor logSigmoid = minimum(x, 0) - log1p(exp(-abs(x)));
  if (positiveWeight) logSigmoid = logSigmoid * ((*positiveWeight - 1) * target + 1);
  Tensor losses = (1 - target) * x - logSigmoid;
  return reduceLoss(broadcast(weight ? losses * *weight : losses, x.shape), reduction);
}

}  // namespace lazuli::ops
