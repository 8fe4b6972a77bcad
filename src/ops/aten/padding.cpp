// Padding with an image's own elements, in one to three dimensions, and its gradients.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The element of `x` for each of the padded image.
Indexing paddedElements(const Tensor& x, const Shape& amounts, int64_t count, bool reflects) {
  int64_t first = x.rank() - count;
  require(std::ssize(amounts) == 2 * count && (first == 1 || first == 2) &&
              x.dtype != DType::Bool && numel({x.shape.begin() + first - 1, x.shape.end()}) != 0,
          "cannot pad {} of shape {} by {}", x.dtype, x.shape, amounts);
  Indexing indexing{x.shape, range(0, x.rank())};
  for (int64_t dim = first; dim < x.rank(); ++dim) {
    Size low = amounts.rbegin()[2 * (dim - first) + 1], high = amounts.rbegin()[2 * (dim - first)],
         last = x.shape[dim] - 1;
    require(last + low + high >= 0 && (!reflects || (low <= last && high <= last)),
            "cannot pad {} by {}", x.shape, amounts);
    indexing.shape[dim] += low + high;
    indexing.follows[dim] = -1;
    Tensor place = positions(indexing.shape, dim) - low;
    indexing.indices.push_back(reflects ? last - abs(last - abs(place)) : clamp(place, 0, last));
  }
  return indexing;
}

template <int kCount, bool kReflects>
bool definePadding() {
  std::string name =
      std::format("aten::{}_pad{}d", kReflects ? "reflection" : "replication", kCount);
  define(
      name, Style::Plain, +[](Tensor x, Shape amounts) -> Results {
        return channelsLastIf(looksChannelsLast(x) && x.rank() == kCount + 2,
                              gather(x, paddedElements(x, amounts, kCount, kReflects)));
      });
  return define(
      name + "_backward", Style::Floating, +[](Tensor grad, Tensor x, Shape amounts) -> Results {
        Indexing indexing = paddedElements(x, amounts, kCount, kReflects);
        require(grad.shape == indexing.shape, "the gradient needs the shape {}", indexing.shape);
        return channelsLastIf(looksChannelsLast(x) && x.rank() == kCount + 2,
                              scatter(full(x.shape, 0, x.dtype), indexing, grad, Fn::Add));
      });
}

const bool paddingDefined = definePadding<1, true>() && definePadding<2, true>() &&
                            definePadding<3, true>() && definePadding<1, false>() &&
                            definePadding<2, false>() && definePadding<3, false>();

}  // namespace
}  // namespace lazuli::ops
