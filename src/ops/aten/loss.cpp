// Loss functions and their gradients. PyTorch builds the others from simpler ops.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

constexpr int64_t kNone = 0, kMean = 1;

Tensor reduceLoss(const Tensor& losses, int64_t reduction) {
  if (reduction == kNone) return losses;
  return reduction == kMean ? sumAll(losses) / losses.numel() : sumAll(losses);
}

/// The difference, in the type in which arithmetic on the two is done.
Tensor errorOf(const Tensor& x, const Tensor& target) {
  DType dtype = resultType({x, target});
  require(isFloat(dtype), "is not defined for {}", dtype);
  return likeOperands(x.to(widened(dtype)) - target.to(widened(dtype)), {x, target});
}

/// `losses` have the layout of `error`, and a result of `dtype`.
Tensor finishLoss(const Tensor& losses, const Tensor& error, int64_t reduction, DType dtype) {
  return likeOperands(reduceLoss(losses, reduction).to(dtype),
                      reduction == kNone ? Tensors{error} : Tensors());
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
    requireFloats({classWeights});
    require(classWeights->shape == Shape{classes}, "needs a weight for each of {} classes",
            classes);
    weights = gather(*classWeights, {shape, {-1}, {target}});
  }

  int64_t dim;
  Tensor counted, weights;
};

/// Labels may be bytes. One sample may have a vector as long as its scores, whose first counts.
Tensor labelsFor(const Tensor& scores, const Tensor& target) {
  Tensor labels = target.dtype == DType::UInt8 ? target.to(DType::Int64) : target;
  if (scores.rank() != 1 || target.shape != scores.shape || scores.shape[0] == 0) return labels;
  return reshape(narrow(labels, 0, 0, 1), {});
}

/// The scores of a margin loss as `[batch, classes]`.
Tensor marginScores(const Tensor& x) {
  require(x.rank() <= 2 && atLeastVector(x).size(-1) > 0, "scores cannot have the shape {}",
          x.shape);
  return reshape(x, {x.rank() == 2 ? x.shape[0] : 1, atLeastVector(x).size(-1)});
}

/// By how much each wrong class comes too near to the right one.
struct Margins {
  Margins(const Tensor& x, const Tensor& target, double power, const Scalar& margin,
          const optional<Tensor>& classWeights)
      : excess(marginScores(x)), isRight(false), weights(1) {
    require((power == 1 || power == 2) && target.rank() <= 1,
            "needs a power of 1 or 2, and a vector of labels");
    Labels labels(excess, flat(target), classWeights, lowestInteger(DType::Int64));
    Tensor label = unsqueeze(flat(target), 1);
    isRight = positions(excess.shape, 1) == label;
    excess = margin - gather(excess, elementsAt(label, 1)) + excess;
    excess = where(isRight | ~(excess > 0), 0, excess);
    weights = (classWeights ? unsqueeze(labels.weights, 1) : labels.weights) / excess.shape[1];
  }

  Tensor excess, isRight, weights;
};

/// The same for several right classes, as `[batch, right, wrong]`. A negative label ends a list.
struct ListMargins {
  ListMargins(const Tensor& x, const Tensor& target) : excess(marginScores(x)), isRight(false) {
    require(target.dtype == DType::Int64 && atLeastVector(target).shape == atLeastVector(x).shape,
            "scores of shape {} need int64 labels of the same shape", x.shape);
    Tensor scores = excess, labels = reshape(target, scores.shape);
    checkAll((labels >= -1) & (labels < scores.shape[1]), labels, "target {} is out of range",
             false);
    Tensor isListed = scan(Fn::Min, labels, 1) >= 0;
    listed = elementsAt(labels, 1);
    isRight = scatter(full(scores.shape, false, DType::Bool), listed, isListed, Fn::Max);
    excess = 1 - unsqueeze(gather(scores, listed), 2) + unsqueeze(scores, 1);
    excess = where(unsqueeze(isListed, 2) & ~unsqueeze(isRight, 1) & (excess > 0), excess, 0);
  }

  Tensor excess, isRight;
  Indexing listed;
};

}  // namespace

LAZULI_FLOAT_OP("aten::nll_loss_forward aten::nll_loss2d_forward",
                (Tensor scores, Tensor target, optional<Tensor> classWeights, int64_t reduction,
                 int64_t ignored)) {
  require(scores.rank() > 1 || target.numel() == 1, "one sample needs one label");
  target = labelsFor(scores, target);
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
  target = labelsFor(scores, target);
  if (scores.rank() == 1) grad = reshape(grad, {});
  Labels labels(scores, target, classWeights, ignored);
  total = reshape(total, {});
  Tensor share =
      where(labels.counted, -(reduction == kMean ? grad / total : grad) * labels.weights, 0);
  return where(positions(scores.shape, labels.dim) == unsqueeze(target, labels.dim),
               unsqueeze(share, labels.dim), 0);
}

LAZULI_OP("aten::mse_loss", (Tensor x, Tensor target, int64_t reduction)) {
  Tensor error = errorOf(x, target);
  return finishLoss(square(error), error, reduction, resultType({x, target}));
}

LAZULI_OP("aten::mse_loss_backward", (Tensor grad, Tensor x, Tensor target, int64_t reduction)) {
  Tensor error = errorOf(x, target);
  return (2 * error * perElement(grad.to(error.dtype), x, reduction)).to(x.dtype);
}

LAZULI_OP("aten::smooth_l1_loss", (Tensor x, Tensor target, int64_t reduction, double beta)) {
  require(beta >= 0, "beta must not be negative");
  Tensor error = errorOf(x, target), distance = abs(error);
  Tensor losses = where(distance < beta, 0.5 * square(distance) / beta, distance - 0.5 * beta);
  return finishLoss(losses, error, reduction, resultType({x, target}));
}

LAZULI_OP("aten::smooth_l1_loss_backward",
          (Tensor grad, Tensor x, Tensor target, int64_t reduction, double beta)) {
  Tensor error = errorOf(x, target);
  Tensor slope = where(error <= -beta, -1, where(error >= beta, 1, error / beta));
  return (slope * perElement(grad.to(error.dtype), x, reduction)).to(x.dtype);
}

/// Its result has the dtype of the target.
LAZULI_OP("aten::binary_cross_entropy_with_logits",
          (Tensor logits, Tensor labels, optional<Tensor> weight, optional<Tensor> positiveWeight,
           int64_t reduction)) {
  require(isFloat(logits.dtype) && isFloat(labels.dtype), "is not defined for {} and {}",
          logits.dtype, labels.dtype);
  const DType wide = widened(promoteTypes(logits.dtype, labels.dtype));
  Tensor x = logits.to(wide), target = labels.to(wide), likelihood = logSigmoid(x);
  if (positiveWeight) likelihood = likelihood * ((positiveWeight->to(wide) - 1) * target + 1);
  Tensor losses = (1 - target) * x - likelihood;
  return reduceLoss(broadcast(weight ? losses * *weight : losses, x.shape), reduction)
      .to(labels.dtype);
}

LAZULI_FLOAT_OP("aten::binary_cross_entropy",
                (Tensor x, Tensor target, optional<Tensor> weight, int64_t reduction)) {
  requireFloats({target});
  require(x.shape == target.shape, "the shapes {} and {} differ", x.shape, target.shape);
  checkAll((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1), 0,
           "a probability is not between 0 and 1", false);
  Tensor losses = (target - 1) * maximum(log1p(-x), -100) - target * maximum(log(x), -100);
  return reduceLoss(likeOperands(broadcast(weight ? losses * *weight : losses, x.shape), {x}),
                    reduction);
}

LAZULI_FLOAT_OP("aten::binary_cross_entropy_backward",
                (Tensor grad, Tensor x, Tensor target, optional<Tensor> weight,
                 int64_t reduction)) {
  Tensor slope =
      perElement(grad, x, reduction) * (x - target) / maximum((1 - x) * x, double(1e-12F));
  return likeOperands(weight ? slope * *weight : slope, {x});
}

LAZULI_OP("aten::huber_loss", (Tensor x, Tensor target, int64_t reduction, double delta)) {
  require(delta > 0 && isFloat(x.dtype), "needs floats and a positive delta");
  Tensor error = errorOf(x, target), distance = abs(error);
  Tensor losses = where(distance < delta, 0.5 * square(distance), delta * (distance - 0.5 * delta));
  return finishLoss(losses, error, reduction, x.dtype);
}

LAZULI_FLOAT_OP("aten::huber_loss_backward",
                (Tensor grad, Tensor x, Tensor target, int64_t reduction, double delta)) {
  requireFloats({target});
  return clamp(x - target, -delta, delta) * perElement(grad, x, reduction);
}

// These two overflow in half precision, as eager's do.
LAZULI_OP("aten::soft_margin_loss", (Tensor x, Tensor target, int64_t reduction)) {
  Tensor losses = broadcast(log1p(exp((-x * target).to(x.dtype))), x.shape).to(widened(x.dtype));
  return likeOperands(reduceLoss(losses, reduction).to(x.dtype),
                      reduction == kNone ? Tensors{x} : Tensors());
}

LAZULI_OP("aten::soft_margin_loss_backward",
          (Tensor grad, Tensor x, Tensor target, int64_t reduction)) {
  Tensor odds = exp(-target * x), slope = (-target * odds).to(widened(x.dtype));
  return perElement(slope, x, reduction).to(x.dtype) / (odds + 1) * grad;
}

LAZULI_FLOAT_OP("aten::multi_margin_loss", (Tensor x, Tensor target, double power, Scalar margin,
                                            optional<Tensor> weights, int64_t reduction)) {
  Margins margins(x, target, power, margin, weights);
  Tensor losses = sum(power == 1 ? margins.excess : square(margins.excess), {1}) * margins.weights;
  return reduceLoss(reshape(losses, target.shape), reduction);
}

LAZULI_FLOAT_OP("aten::multi_margin_loss_backward",
                (Tensor grad, Tensor x, Tensor target, double power, Scalar margin,
                 optional<Tensor> weights, int64_t reduction)) {
  Margins margins(x, target, power, margin, weights);
  Tensor slope = (power == 1 ? sign(margins.excess) : 2 * margins.excess) * margins.weights;
  slope = where(margins.isRight, -sum(slope, {1}), slope);
  return reshape(slope * unsqueeze(flat(perElement(grad, target, reduction)), 1), x.shape);
}

LAZULI_FLOAT_OP("aten::multilabel_margin_loss_forward",
                (Tensor x, Tensor target, int64_t reduction)) {
  ListMargins margins(x, target);
  Tensor losses = flat(sum(margins.excess, {1, 2})) / margins.excess.shape[1];
  return {reduceLoss(x.rank() == 2 ? losses : reshape(losses, {}), reduction),
          reshape(margins.isRight, target.shape).to(x.dtype)};
}

LAZULI_FLOAT_OP("aten::multilabel_margin_loss_backward",
                (Tensor grad, Tensor x, Tensor target, int64_t reduction, Ignored /*isRight*/)) {
  ListMargins margins(x, target);
  Tensor hits = sign(margins.excess);
  Tensor slope =
      scatter(squeeze(sum(hits, {1}), {1}), margins.listed, -squeeze(sum(hits, {2}), {2}), Fn::Add);
  return reshape(
      slope * unsqueeze(flat(grad), 1) / (reduction == kMean ? x.numel() : hits.shape[1]), x.shape);
}

}  // namespace lazuli::ops
