// Pooling to a given size, unpooling, and their gradients.

#include <algorithm>

#include "ops/aten/pooling.h"

namespace lazuli::ops {
namespace {

/// The windows of one dimension, which goes from `from` elements to `to`. The dimension of their
/// taps follows that of the windows.
struct Windows {
  Windows(Shape shape, int64_t dim, Size from, Size to) : start(0), end(0), place(0) {
    shape[dim] = to;
    shape.insert(shape.begin() + dim + 1, isKnownZero(from % to) ? from / to : from / to + 2);
    start = positions(shape, dim) * from / to;
    end = ((positions(shape, dim) + 1) * from + (to - 1)) / to;
    place = start + positions(shape, dim + 1);
    indexing = {shape, range(0, std::ssize(shape)), {place}};
    indexing.follows.erase(indexing.follows.begin() + dim);
    indexing.follows[dim] = -1;
  }

  Tensor start, end, place;
  Indexing indexing;
};

void requirePoolable(const Shape& input, const Shape& size, size_t count) {
  require(size.size() == count && (input.size() == count + 1 || input.size() == count + 2) &&
              numel({input.end() - ptrdiff_t(count), input.end()}) > 0 && numel(size) > 0,
          "cannot pool {} to {}", input, size);
  requireValid(size);
}

Tensor pool(const Tensor& x, const Shape& size, size_t count) {
  requirePoolable(x.shape, size, count);
  if (count == 2 && isConstant(x.shape) && isConstant(size) && x.numel() != 0 &&
      x.size(-2) % size[0] == 0 && x.size(-1) % size[1] == 0) {
    Operand kernel = sizes({x.size(-2) / size[0], x.size(-1) / size[1]});
    return call("aten::avg_pool2d",
                {x, kernel, kernel, sizes({0}), Tensor(false), Tensor(true), {}})[0];
  }
  Tensor y = x;
  for (int64_t dim = x.rank() - std::ssize(size); Size to : size) {
    Windows windows(y.shape, dim, y.shape[dim], to);
    Tensor taps = where(windows.place < windows.end, gather(y, windows.indexing), 0);
    ++dim;
    y = squeeze(sum(taps, {dim}) / (windows.end - windows.start), {dim});
  }
  return laidOutLike(x, int64_t(count), y);
}

Tensor poolBackward(const Tensor& grad, const Tensor& x, int64_t count) {
  require(grad.rank() == x.rank() && x.rank() > count &&
              std::equal(x.shape.begin(), x.shape.end() - count, grad.shape.begin()),
          "the gradient {} does not fit the input {}", grad.shape, x.shape);
  requirePoolable(x.shape, {grad.shape.end() - count, grad.shape.end()}, count);
  Tensor y = grad;
  for (int64_t dim = x.rank() - count; dim < x.rank(); ++dim) {
    Windows windows(y.shape, dim, x.shape[dim], y.shape[dim]);
    Tensor share = unsqueeze(y, dim + 1) / (windows.end - windows.start);
    Shape shape = y.shape;
    shape[dim] = x.shape[dim];
    y = scatter(full(shape, 0, y.dtype), windows.indexing,
                where(windows.place < windows.end, share, 0), Fn::Add);
  }
  return laidOutLike(x, count, y);
}

/// `windows` has, for each of the last dimensions, `[..., windows, taps]` positions along it.
Results windowMaxima(const Tensor& x, const Tensors& windows) {
  int64_t count = std::ssize(windows), outer = x.rank() - count;
  Shape pooled(x.shape.begin(), x.shape.begin() + outer);
  Indexing indexing{pooled, range(0, outer)};
  indexing.shape.resize(outer + 2 * count);
  Tensor places = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Shape& given = windows[i].shape;
    Shape shape(given.begin(), given.end() - 2);
    shape.resize(shape.size() + 2 * count, 1);
    pooled.push_back(indexing.shape[outer + i] = shape.end()[i - 2 * count] = given.end()[-2]);
    indexing.shape[outer + count + i] = shape.end()[i - count] = given.back();
    indexing.follows.push_back(-1);
    indexing.indices.push_back(reshape(windows[i], shape));
    places = places * x.shape[outer + i] + indexing.indices.back();
  }
  Size area = numel({x.shape.begin() + outer, x.shape.end()});
  Ints dims = range(outer + count, outer + 2 * count);
  Tensor taps = gather(x, indexing), peaks = reduce(Fn::Max, taps, dims);
  return {reshape(peaks, pooled), placesOfPeaks(taps, peaks, places, dims, area)};
}

template <int kCount>
Results adaptiveMaxima(Tensor x, Shape size) {
  requirePoolable(x.shape, size, kCount);
  require(x.size(-kCount - 1) != 0, "an image cannot have the shape {}", x.shape);
  Tensors all;
  for (int i = 0; i < kCount; ++i) {
    Windows windows({1}, 0, x.size(i - kCount), size[i]);
    all.push_back(minimum(windows.place, windows.end - 1));
  }
  Results found = windowMaxima(x, all);
  auto laidOut = [&](const Tensor& y) { return kCount == 2 ? laidOutLike(x, kCount, y) : y; };
  return {laidOut(found[0]), laidOut(found[1])};
}

/// Windows at uneven steps, which a random phase for each channel and dimension shifts.
template <int kCount>
Results fractionalMaxima(Tensor x, Ints kernel, Shape size, Tensor phases) {
  requirePoolable(x.shape, size, kCount);
  Shape outer(x.shape.begin(), x.shape.end() - kCount);
  require(kernel.size() == kCount && phases.rank() == 3 && phases.shape[2] == kCount &&
              phases.dtype == x.dtype && isFloat(x.dtype) && phases.shape[1] == outer.back() &&
              phases.shape[0] >= (outer.size() > 1 ? outer[0] : 1),
          "needs a kernel, and a random number for each channel and dimension");
  phases = narrow(phases, 0, 0, outer.size() > 1 ? outer[0] : 1);
  outer.insert(outer.end(), {1, 1});
  Tensors all;
  for (int i = 0; i < kCount; ++i) {
    Size room = x.size(i - kCount) - kernel[i];
    require(kernel[i] > 0 && size[i] + (kCount - 2) <= room + 1, "cannot pool {} to {} by {}",
            x.shape, size, toShape(kernel));
    Tensor phase = reshape(narrow(phases, 2, kCount == 2 ? 1 - i : i, 1), outer),
           index = unsqueeze(iota(size[i]), 1);
    Tensor step = Tensor(room).to(x.dtype) / (size[i] - 1);
    Tensor start = ((index + phase) * step).to(DType::Int64) - (phase * step).to(DType::Int64);
    all.push_back(where(index == size[i] - 1, room, start) + iota(kernel[i]));
  }
  return windowMaxima(x, all);
}

template <int kCount>
Results maximaBackward(Tensor grad, Tensor x, Tensor places) {
  require(grad.shape == places.shape && grad.rank() == x.rank() && x.rank() > kCount,
          "the gradient needs the shape {}", places.shape);
  return laidOutLike(x, kCount, spreadInto(x.shape, kCount, grad, places, Fn::Add));
}

Tensor unpool(const Tensor& x, const Tensor& places, const Shape& size, int64_t count) {
  requirePoolable(x.shape, size, count);
  require(places.shape == x.shape && places.dtype == DType::Int64 && x.size(-count - 1) != 0,
          "needs an int64 place for each element");
  Shape shape(x.shape.begin(), x.shape.end() - count);
  shape.insert(shape.end(), size.begin(), size.end());
  checkAll((places >= 0) & (places < numel(size)), places, "found an invalid max index: {}", false);
  Tensor image = spreadInto(shape, count, x, places, {});
  return count == 2 ? laidOutLike(x, count, image) : image;
}

template <int kCount>
bool defineMaxima() {
  std::string adaptive = std::format("aten::adaptive_max_pool{}d", kCount),
              fractional = std::format("aten::fractional_max_pool{}d", kCount);
  return define(adaptive, Style::Floating, adaptiveMaxima<kCount>) &&
         define(adaptive + "_backward", Style::Floating, maximaBackward<kCount>) &&
         define(fractional, Style::Plain, fractionalMaxima<kCount>) &&
         define(
             fractional + "_backward", Style::Floating,
             +[](Tensor grad, Tensor x, Ignored /*kernel*/, Ignored /*size*/, Tensor places) {
               return maximaBackward<kCount>(grad, x, places);
             });
}

const bool maximaDefined = defineMaxima<2>() && defineMaxima<3>();

}  // namespace

LAZULI_FLOAT_OP("aten::_adaptive_avg_pool2d", (Tensor x, Shape size)) { return pool(x, size, 2); }
LAZULI_IMPLICIT_OP("aten::adaptive_avg_pool2d", (Any x, Any size)) {
  return call("aten::_adaptive_avg_pool2d", {x, size});
}

LAZULI_FLOAT_OP("aten::_adaptive_avg_pool3d", (Tensor x, Shape size)) { return pool(x, size, 3); }
LAZULI_FLOAT_OP("aten::_adaptive_avg_pool2d_backward", (Tensor grad, Tensor x)) {
  return poolBackward(grad, x, 2);
}
LAZULI_FLOAT_OP("aten::_adaptive_avg_pool3d_backward", (Tensor grad, Tensor x)) {
  return poolBackward(grad, x, 3);
}

LAZULI_IMPLICIT_OP("aten::adaptive_avg_pool1d", (Tensor x, Shape size)) {
  require(isFloat(x.dtype), "is not defined for {}", x.dtype);
  return pool(x.to(widened(x.dtype)), size, 1).to(x.dtype);
}

LAZULI_FLOAT_OP("aten::max_unpool2d", (Tensor x, Tensor places, Shape size)) {
  return unpool(x, places, size, 2);
}
LAZULI_FLOAT_OP("aten::max_unpool3d",
                (Tensor x, Tensor places, Shape size, Shape strides, Shape padding)) {
  require(strides.size() == 3 && padding.size() == 3 && std::ranges::min(strides) > 0,
          "needs three positive strides, and three paddings");
  return unpool(x, places, size, 3);
}

}  // namespace lazuli::ops
