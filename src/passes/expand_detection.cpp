#include <cmath>

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Tensor column(const Tensor& matrix, int64_t number) { return narrow(matrix, 1, number, 1); }

/// Each box that is still kept in its turn drops the later ones that it overlaps too much.
Tensor suppress(const Tensor& given, double threshold) {
  // With a spare box there is one to pick, even if none is given.
  Tensor boxes = concat({given, full({1, 4}, 0, given.dtype)}, 0);
  // The largest float32 that is not above the threshold gives the same comparisons.
  if (float rounded = float(threshold); boxes.dtype == DType::Float32 && rounded > threshold)
    threshold = std::nextafter(rounded, -INFINITY);
  auto areaOf = [](const Tensor& x) {
    return (column(x, 2) - column(x, 0)) * (column(x, 3) - column(x, 1));
  };
  Size count = boxes.shape[0];
  Tensor areas = areaOf(boxes);
  auto dropOthers = [&](const Tensor& turn, const Tensors& state) -> Tensors {
    Tensor box = unsqueeze(rowAt(boxes, turn), 0);
    auto overlap = [&](int64_t low, int64_t high) {
      return maximum(minimum(column(box, high), column(boxes, high)) -
                         maximum(column(box, low), column(boxes, low)),
                     0);
    };
    Tensor shared = overlap(0, 2) * overlap(1, 3);
    Tensor isClose = flat(shared / (areaOf(box) + areas - shared) > threshold);
    return {true, state[1] & ~(isClose & (iota(count) > turn) & rowAt(state[1], turn))};
  };
  Tensor kept = countedLoop(count - 1, {true, full({count}, true, DType::Bool)}, dropOthers)[1];
  return narrow(kept, 0, 0, count - 1);
}

/// The two neighbours of one sample of each bin, along one axis of the image. All tensors broadcast
/// to `[regions, bins down, bins across, neighbours down, neighbours across, channels]`.
struct Axis {
  Axis(const Tensor& regions, int64_t axis, Size bins, Size pixels, int64_t wanted)
      : axis(axis),
        bins(bins),
        pixels(pixels),
        start(along(column(regions, 2 - axis), 0, 6)),
        binLength(along(column(regions, 4 - axis), 0, 6) / bins),
        samples(wanted ? full(start.shape, wanted, start.dtype)
                       : where(binLength > 0, ceil(minimum(binLength, 1 << 14)), 0)) {}

  Tensor mostSamples() const {
    return reshape(maximum(reduce(Fn::Max, samples, {0}), 1), {}).to(DType::Int64);
  }

  /// The neighbours' positions and weights.
  std::pair<Tensor, Tensor> taps(const Tensor& sample) const {
    Tensor number = sample.to(start.dtype), isSecond = along(iota(2), 3 + axis, 6);
    Tensor at =
        start + along(iota(bins), 1 + axis, 6) * binLength + (number + 0.5) * binLength / samples;
    Tensor counts = (number < samples) & (at >= -1) & (at <= pixels);
    at = where(counts, clamp(at, 0, pixels - 1), 0);
    Tensor fraction = at - floor(at);
    return {at.to(DType::Int64) + isSecond,
            where(counts, where(isSecond == 1, fraction, 1 - fraction) / samples, 0)};
  }

  int64_t axis;
  Size bins, pixels;
  Tensor start, binLength, samples;
};

/// Folds `add(total, where, weights)` over the samples.
Tensor overSamples(Operation* op, const Shape& images, const Shape& bins, const Tensor& zeros,
                   const auto& add) {
  Tensor regions = operandOf(op, 1);
  int64_t wanted = op->getAttrOfType<mlir::IntegerAttr>("samples").getInt();
  Axis down(regions, 0, bins[2], images[2], wanted), across(regions, 1, bins[3], images[3], wanted);
  Tensor width = across.mostSamples();
  auto addSample = [&](const Tensor& sample, const Tensors& state) -> Tensors {
    auto [row, outer] = down.taps(sample / width);
    auto [place, inner] = across.taps(sample % width);
    Indexing indexing{{bins[0], bins[2], bins[3], 2, 2, bins[1]},
                      {-1, -1, -1, 5},
                      {along(column(regions, 0), 0, 6), row, place}};
    return {true, add(state[1], indexing, outer * inner)};
  };
  return countedLoop(down.mostSamples() * width, {true, zeros}, addSample)[1];
}

Replacement expandDetection(Operation* op) {
  if (auto boxes = dyn_cast<prim::NmsOp>(op))
    return suppress(operandOf(op, 0), boxes.getThreshold().convertToDouble());
  if (!isa<prim::RoiAlignOp, prim::RoiAlignGradOp>(op)) return {};
  Ints order = channelsLastOrder(4);
  Shape given = operandOf(op, 0).shape, wanted = resultShape(op);
  Tensor x = transpose(operandOf(op, 0), order), zeros = full(permuted(wanted, order), 0, x.dtype);
  auto pool = [&](const Tensor& total, const Indexing& indexing, const Tensor& weights) {
    return total +
           squeeze(sum(where(weights == 0, 0, gather(x, indexing) * weights), {3, 4}), {3, 4});
  };
  auto spread = [&](const Tensor& total, const Indexing& indexing, const Tensor& weights) {
    return scatter(total, indexing, where(weights == 0, 0, unsqueeze(unsqueeze(x, 3), 3) * weights),
                   Fn::Add);
  };
  return transpose(isa<prim::RoiAlignOp>(op) ? overSamples(op, given, wanted, zeros, pool)
                                             : overSamples(op, wanted, given, zeros, spread),
                   inversePermutation(order));
}

}  // namespace

const Expansion kExpandDetection{
    "expand-detection", "Restate nms, roi_align and its gradient as loops", expandDetection};

}  // namespace lazuli::passes
