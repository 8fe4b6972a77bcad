// Connectionist temporal classification: the likelihood of labels over all their alignments.

#include <algorithm>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor columnOf(const Shape& numbers) {
  Tensors rows;
  for (Size number : numbers) rows.push_back(full({1, 1}, number, DType::Int64));
  return concat(rows, 0);
}

/// The states of a sequence are its labels, with a blank before, between and after them. Tensors
/// are `[time, batch, states]`, or the end of that.
class Alignments {
 public:
  Alignments(const Tensor& scores, const Tensor& labels, const Shape& frames, const Shape& lengths,
             int64_t blank) {
    require(scores.rank() == 3 && scores.numel() != 0 && blank >= 0 && blank < scores.shape[2] &&
                category(labels.dtype) == 1 && scores.shape[1] == std::ssize(frames) &&
                lengths.size() == frames.size() && labels.numel() != 0 &&
                (labels.rank() == 1 || (labels.rank() == 2 && labels.shape[0] == scores.shape[1])),
            "scores of shape {} do not fit the labels, their lengths or the blank", scores.shape);
    Size batch = scores.shape[1],
         longest = labels.rank() == 2 ? labels.shape[1] : std::ranges::max(lengths);
    frames_ = columnOf(frames);
    Tensor counts = columnOf(lengths), state = unsqueeze(iota(2 * longest + 1), 0);
    Tensor starts = labels.rank() == 2 ? unsqueeze(iota(batch), 1) * longest
                                       : scan(Fn::Add, counts, 0) - counts;
    checkAll((frames_ >= 0) & (frames_ <= scores.shape[0]) & (counts >= 0) & (counts <= longest) &
                 (starts + counts <= labels.numel()),
             0, "a length is beyond its tensor", false);
    last_ = 2 * counts;
    isState_ = state <= last_;
    classes_ = where(((state & 1) == 1) & isState_,
                     gather(flat(labels), {isState_.shape, {-1}, {starts + (state >> 1)}}), blank);
    checkAll((classes_ >= 0) & (classes_ < scores.shape[2]), classes_, "target {} is out of bounds",
             true);
    ofClasses = {{scores.shape[0], batch, 2 * longest + 1}, {0, 1, -1}, {classes_}};
    emitted = gather(scores, ofClasses);
  }

  /// The logarithm of the chance of all paths up to each state, or with a direction of -1 from it.
  Tensor paths(int direction) const {
    Size times = emitted.shape[0], states = emitted.shape[2];
    Tensor state = iota(states), never = literal(-kInfinity, emitted.dtype);
    Tensor begins = direction > 0 ? state < 2 : state >= last_ - 1,
           first = direction > 0 ? 0 : frames_ - 1;
    Tensors start{true, literal(direction > 0 ? 0 : times - 1, DType::Int64),
                  broadcast(never, isState_.shape), broadcast(never, emitted.shape)};
    return loop(start, [&](const Tensors& sofar) -> Tensors {
      const Tensor &time = sofar[1], &before = sofar[2];
      Tensor arriving = logAddExp(before, shifted(before, 1, direction, never));
      if (states > 1)
        arriving = where(classes_ == shifted(classes_, 1, 2 * direction, -1), arriving,
                         logAddExp(arriving, shifted(before, 1, 2 * direction, never)));
      Indexing now{before.shape, {-1, 0, 1}, {time}};
      Tensor here = where(time == first, where(begins, 0, never), arriving) + gather(emitted, now);
      here = where(isState_ & (time < frames_), here, never);
      Tensor next = time + direction;
      return {(next >= 0) & (next < times), next, here, scatter(sofar[3], now, here, {})};
    })[3];
  }

  Tensor loss(const Tensor& forward) const {
    Tensor ends = gather(forward, {isState_.shape, {-1, 0, 1}, {frames_ - 1}});
    auto at = [&](const Tensor& state) {
      return where(state < 0, -kInfinity, gather(ends, elementsAt(state, 1)));
    };
    return flat(
        where(frames_ > 0, -logAddExp(at(last_), at(last_ - 1)), where(last_ == 0, 0, kInfinity)));
  }

  Tensor isFrame() const { return along(iota(emitted.shape[0]), 0, 3) < frames_; }

  Indexing ofClasses;
  Tensor emitted = 0;

 private:
  Tensor frames_ = 0, last_ = 0, isState_ = 0, classes_ = 0;
};

}  // namespace

LAZULI_FLOAT_OP("aten::_ctc_loss", (Tensor scores, Tensor labels, Shape frames, Shape lengths,
                                    int64_t blank, Ignored /*zeroesInfinity*/)) {
  Alignments alignments(scores, labels, frames, lengths, blank);
  Tensor forward = alignments.paths(1);
  return {alignments.loss(forward), swapDims(forward, 0, 1)};
}

LAZULI_FLOAT_OP("aten::_ctc_loss_backward",
                (Tensor grad, Tensor scores, Tensor labels, Shape frames, Shape lengths,
                 Tensor losses, Ignored /*forward*/, int64_t blank, bool zeroesInfinity)) {
  Alignments alignments(scores, labels, frames, lengths, blank);
  Tensor loss = unsqueeze(flat(losses), 1);
  Tensor shares = exp(alignments.paths(1) + alignments.paths(-1) + loss - alignments.emitted);
  // It is 0, or NaN where eager's is.
  Tensor start = exp(loss - kInfinity - scores);
  Tensor slope = (exp(scores) - scatter(start, alignments.ofClasses, shares, Fn::Add)) *
                 unsqueeze(flat(grad), 1);
  return where(alignments.isFrame() & ~((loss == kInfinity) & zeroesInfinity), slope, 0);
}

}  // namespace lazuli::ops
