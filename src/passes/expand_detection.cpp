#include <cmath>

#include "passes/expansion.h"

namespace lazuli::passes {
namespace {

Tensor column(const Tensor& matrix, int64_t number) { return narrow(matrix, 1, number, 1); }

/// Starts by keeping all, and corrects that until nothing changes. After n rounds at least the
/// first n boxes are right.
Tensor suppress(const Tensor& boxes, double threshold) {
  auto overlap = [&](int64_t low, int64_t high) {
    Tensor from = column(boxes, low), to = column(boxes, high);
    return maximum(minimum(to, transposed(to)) - maximum(from, transposed(from)), 0);
  };
  Tensor area = (column(boxes, 2) - column(boxes, 0)) * (column(boxes, 3) - column(boxes, 1));
  Tensor shared = overlap(0, 2) * overlap(1, 3);
  // The largest float32 that is not above the threshold gives the same comparisons.
  if (float rounded = float(threshold); boxes.dtype == DType::Float32 && rounded > threshold)
    threshold = std::nextafter(rounded, -INFINITY);
  Tensor beats = (shared / (area + transposed(area) - shared) > threshold) &
                 (positions(shared.shape, 1) < positions(shared.shape, 0));
  return loop({true, full({boxes.shape[0]}, true, DType::Bool)},
              [&](const Tensors& state) -> Tensors {
                Tensor kept = ~flat(reduce(Fn::Max, beats & state[1], {1}));
                return {reshape(reduce(Fn::Max, kept ^ state[1], {0}), {}), kept};
              })[1];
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
  Tensor width = across.mostSamples(), count = down.mostSamples() * width;
  return loop({true, zeros, 0}, [&](const Tensors& state) -> Tensors {
    auto [row, outer] = down.taps(state[2] / width);
    auto [place, inner] = across.taps(state[2] % width);
    Indexing indexing{{bins[0], bins[2], bins[3], 2, 2, bins[1]},
                      {-1, -1, -1, 5},
                      {along(column(regions, 0), 0, 6), row, place}};
    return {state[2] + 1 < count, add(state[1], indexing, outer * inner), state[2] + 1};
  })[1];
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
