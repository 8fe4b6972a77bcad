// What all kinds of pooling share. A place counts the elements of one channel of one image.

#pragma once

#include "ops/define.h"

namespace lazuli::ops {

/// For each of `peaks`, which are the largest of `taps` along `dims`, the one of `places` that it
/// has. Each place is below `area`.
Tensor placesOfPeaks(const Tensor& taps, const Tensor& peaks, const Tensor& places,
                     const Ints& dims, Size area);

/// Zeros of the shape `image`, whose last `count` dimensions get `values` at their places.
Tensor spreadInto(const Shape& image, int64_t count, const Tensor& values, const Tensor& places,
                  optional<Fn> combine);

/// A pooled image is channels-last if its source is.
inline Tensor laidOutLike(const Tensor& image, int64_t count, const Tensor& x) {
  return channelsLastIf(looksChannelsLast(image) && x.rank() == count + 2, x);
}

}  // namespace lazuli::ops
