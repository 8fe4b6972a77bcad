// Counting values into bins.

#include <cmath>

#include "ops/aten/order.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The bounds of equal bins: those given or, if there are none, those of the values.
struct Bounds {
  Bounds(const Tensor& values, const optional<std::vector<double>>& given) : low(0), high(1) {
    if (given) {
      require(given->size() == 2 && (*given)[0] <= (*given)[1] &&
                  std::isfinite((*given)[1] - (*given)[0]),
              "the range must be two finite numbers in order");
      low = (*given)[0], high = (*given)[1];
    } else if (values.numel() != 0) {
      checkAll(abs(values) < kInfinity, 0, "the range of the values is not finite", false);
      low = reduce(Fn::Min, values, {0}), high = reduce(Fn::Max, values, {0});
    }
    low = reshape(low.to(values.dtype), {}), high = reshape(high.to(values.dtype), {});
  }

  void widen(double margin) {
    Tensor more = (low == high).to(low.dtype) * margin;
    low = low - more, high = high + more;
  }

  Tensor low, high;
};

Tensor binTotals(const Tensor& bins, Size count, const Tensor& weights) {
  return scatter(full({count}, 0, weights.dtype), elementsAt(bins, 0), weights, Fn::Add);
}

Results histogram(const Tensor& x, const Tensor& edges, const optional<Tensor>& weights,
                  bool density) {
  requireFloats({edges, weights});
  require(edges.rank() == 1 && edges.shape[0] > 1 && (!weights || weights->numel() == x.numel()),
          "needs a vector of at least two edges, and a weight for each value");
  Size count = edges.shape[0] - 1;
  Tensor values = flat(x),
         isInside = (values >= narrow(edges, 0, 0, 1)) & (values <= narrow(edges, 0, count, 1));
  Tensor totals = binTotals(searchSorted(edges, values, true) - 1, count,
                            where(isInside, weights ? flat(*weights) : literal(1.0, x.dtype), 0));
  if (density)
    totals = totals / sumAll(totals) / (narrow(edges, 0, 1, count) - narrow(edges, 0, 0, count));
  return {totals, reshape(edges, edges.shape)};
}

}  // namespace

/// Like a GPU, it takes integers too. Models give it those on any device but the CPU.
LAZULI_NUMERIC_OP("aten::histc", (Tensor x, Size count, double low, double high)) {
  require(count > 0 && x.dtype != DType::Bool, "needs numbers and a bin");
  Tensor values = flat(x).to(isFloat(x.dtype) ? x.dtype : DType::Float64);
  Bounds bounds(values, low == high && x.numel() != 0 ? optional<std::vector<double>>()
                                                      : std::vector{low, high});
  bounds.widen(1);
  Tensor bins = (values - bounds.low) * count / (bounds.high - bounds.low);
  return binTotals(bins.to(DType::Int64), count,
                   ((values >= bounds.low) & (values <= bounds.high)).to(x.dtype));
}

/// `bincount`, once its length is known.
LAZULI_OP("lazuli::sized_bincount", (Tensor x, optional<Tensor> weights, Size count)) {
  require(x.rank() == 1 && category(x.dtype) == 1 && count >= 0 &&
              (!weights || weights->shape == x.shape),
          "needs a vector of integers, and a weight for each");
  if (isKnownZero(x.numel())) return full({count}, 0, DType::Int64);
  checkAll(x >= 0, x, "cannot count the negative number {}", false);
  return binTotals(
      x, count,
      !weights ? literal(Size(1), DType::Int64)
               : weights->to(weights->dtype == DType::Float32 ? DType::Float32 : DType::Float64));
}

LAZULI_IMPLICIT_OP("aten::bincount", (Tensor x, Any weights, Size least)) {
  require(least >= 0, "cannot have {} bins", least);
  Tensor largest = reshape(reduce(Fn::Max, flat(x).to(DType::Int64), {0}), {});
  Size count = least + (x.numel().same(0) ? 0 : dataSize(maximum(largest, least - 1) + 1 - least));
  return call("lazuli::sized_bincount", {x, weights, Tensor(count)});
}

LAZULI_FLOAT_OP("aten::histogram.bins_tensor",
                (Tensor x, Tensor edges, optional<Tensor> weights, bool density)) {
  return histogram(x, edges, weights, density);
}

LAZULI_FLOAT_OP("aten::histogram.bin_ct",
                (Tensor x, Size count, optional<std::vector<double>> range,
                 optional<Tensor> weights, bool density)) {
  Bounds bounds(flat(x), range);
  bounds.widen(0.5);
  Results edges =
      call("aten::linspace",
           {bounds.low, bounds.high, Tensor(count + 1), Tensor(int(x.dtype)), {}, {}, {}});
  return histogram(x, edges[0], weights, density);
}

}  // namespace lazuli::ops
