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

LAZULI_FLOAT_OP("aten::histc", (Tensor x, Size count, double low, double high)) {
  require(count > 0, "needs a bin");
  Tensor values = flat(x);
  Bounds bounds(values, low == high && x.numel() != 0 ? optional<std::vector<double>>()
                                                      : std::vector{low, high});
  bounds.widen(1);
  Tensor bins = (values - bounds.low) * count / (bounds.high - bounds.low);
  return binTotals(bins.to(DType::Int64), count,
                   ((values >= bounds.low) & (values <= bounds.high)).to(x.dtype));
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
