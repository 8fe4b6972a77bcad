// Average pooling to a given size, and its gradient.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The windows of one dimension, which goes from `from` elements to `to`. The dimension of their
/// taps follows that of the windows.
struct Windows {
  Windows(Shape shape, int64_t dim, Size from, Size to) : start(0), end(0), place(0) {
    shape[dim] = to;
    shape.insert(shape.begin() + dim + 1, from % to == 0 ? from / to : from / to + 2);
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
  Tensor y = x;
  for (int64_t dim = x.rank() - std::ssize(size); Size to : size) {
    Windows windows(y.shape, dim, y.shape[dim], to);
    Tensor taps = where(windows.place < windows.end, gather(y, windows.indexing), 0);
    ++dim;
    y = squeeze(sum(taps, {dim}) / (windows.end - windows.start), {dim});
  }
  return channelsLastIf(looksChannelsLast(x) && x.shape.size() == count + 2, y);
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
  return channelsLastIf(looksChannelsLast(x) && x.rank() == count + 2, y);
}

}  // namespace

LAZULI_FLOAT_OP("aten::_adaptive_avg_pool2d", (Tensor x, Shape size)) { return pool(x, size, 2); }
LAZULI_COMPOSITE("aten::adaptive_avg_pool2d", (Any x, Any size)) {
  return call("aten::_adaptive_avg_pool2d", {x, size});
}

LAZULI_FLOAT_OP("aten::_adaptive_avg_pool3d", (Tensor x, Shape size)) { return pool(x, size, 3); }
LAZULI_FLOAT_OP("aten::_adaptive_avg_pool2d_backward", (Tensor grad, Tensor x)) {
  return poolBackward(grad, x, 2);
}
LAZULI_FLOAT_OP("aten::_adaptive_avg_pool3d_backward", (Tensor grad, Tensor x)) {
  return poolBackward(grad, x, 3);
}

}  // namespace lazuli::ops
