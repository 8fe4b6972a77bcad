// Parts of a tensor: reading them as views, and putting them back.

#include <algorithm>
#include <numeric>

#include "ops/define.h"
#include "support/limits.h"
#include "support/window.h"

namespace lazuli::ops {
namespace {

/// A negative position counts from the end.
Size fromStart(Size at, Size extent) { return at + extent * smaller(larger(-at, 0), 1); }

/// A slice in Python's terms, resolved against a dimension.
struct Span {
  Span(const Tensor& x, int64_t over, optional<Size> from, optional<Size> to, Size step)
      : dim(wrapDim(over, x.rank())), step(step) {
    require(step > 0, "the step must be positive, not {}", step);
    Size extent = x.size(dim);
    auto resolve = [&](Size at) {
      // An open end is the highest int64, which would overflow in a formula.
      if (at.isConstant() && at >= kMostElements) return extent;
      // The lowest int64 has no negative.
      if (at.isConstant() && at < 0) return larger(at + extent, 0);
      return smaller(larger(fromStart(at, extent), 0), extent);
    };
    start = from ? resolve(*from) : 0;
    count = ceilDiv(larger((to ? resolve(*to) : extent) - start, 0), step);
  }

  /// For a part that is known to lie within the dimension.
  Span(int64_t dim, Size start, Size count) : dim(dim), start(start), count(count), step(1) {}

  Tensor read(const Tensor& x) const {
    Shape strides = x.strides();
    Size offset = start * strides[dim];
    strides[dim] *= step;
    return viewOf(x, narrow(x, dim, start, count, step), strides, offset);
  }

  Tensor write(const Tensor& x, const Tensor& source) const {
    Shape shape = x.shape;
    shape[dim] = count;
    require(source.shape == shape, "the shape {} does not fit a slice of {}", source.shape, shape);
    return likeOperands(embed(x, reshape(source, shape), dim, start, step), {x});
  }

  int64_t dim;
  Size start, count, step;
};

Span selection(const Tensor& x, int64_t dim, Size index) {
  Size extent = x.size(dim);
  require(index >= -extent && index < extent, "index {} is out of range for size {}", index,
          extent);
  return {wrapDim(dim, x.rank()), fromStart(index, extent), 1};
}

Results split(const Tensor& x, const Shape& lengths, int64_t dim) {
  for (Size length : lengths) require(length >= 0, "a part cannot have the length {}", length);
  require(std::accumulate(lengths.begin(), lengths.end(), Size()) == x.size(dim),
          "{} do not add up to {}", lengths, x.size(dim));
  Tensors parts;
  for (Size start; Size length : lengths)
    parts.push_back(
        Span(wrapDim(dim, x.rank()), std::exchange(start, start + length), length).read(x));
  return listOf(parts);
}

/// A diagonal is a strided slice of its two dimensions, once they are last and joined.
struct Diagonal {
  Diagonal(const Tensor& x, Size offset, int64_t down, int64_t across) : order(range(0, x.rank())) {
    down = wrapDim(down, x.rank()), across = wrapDim(across, x.rank());
    require(down != across, "needs two dimensions");
    std::erase_if(order, [&](int64_t dim) { return dim == down || dim == across; });
    joined = permuted(x.shape, order);
    strides = permuted(x.strides(), order);
    order.insert(order.end(), {down, across});
    Size rows = x.shape[down], columns = x.shape[across], row = larger(-offset, 0),
         column = row + offset;
    joined.push_back(rows * columns);
    strides.push_back(x.strides()[down] + x.strides()[across]);
    count = larger(smaller(rows - row, columns - column), 0);
    start = smaller(count, 1) * (row * columns + column);
    step = columns + 1;
    shift = row * x.strides()[down] + column * x.strides()[across];
  }

  Tensor read(const Tensor& x) const {
    return viewOf(x, narrow(reshape(transpose(x, order), joined), x.rank() - 2, start, count, step),
                  strides, shift);
  }

  Tensor write(const Tensor& x, const Tensor& source) const {
    require(source.shape == read(x).shape, "the shape {} does not fit the diagonal", source.shape);
    Tensor turned = transpose(x, order),
           written = embed(reshape(turned, joined), source, x.rank() - 2, start, step);
    return likeOperands(transpose(reshape(written, turned.shape), inversePermutation(order)), {x});
  }

  Ints order;
  Shape joined, strides;
  Size start, count, step, shift;
};

Window windowOf(const Tensor& x, const Tensor& storage, Shape shape, Shape strides,
                optional<Size> offset) {
  Window window{std::move(shape), std::move(strides), offset.value_or(x.layout.offset)};
  requireValid(window.shape);
  require(window.shape.size() == window.strides.size() && window.offset >= 0 &&
              std::ranges::all_of(window.strides, [](Size stride) { return stride >= 0; }) &&
              window.end() <= storage.numel(),
          "shape {}, strides {} and offset {} do not fit a storage of {} elements", window.shape,
          window.strides, window.offset, storage.numel());
  return window;
}

/// Where each element of an irregular window lies in the flat storage.
Indexing placesOf(const Window& window) {
  Tensor place = full({}, window.offset, DType::Int64);
  for (int64_t dim = 0; dim < std::ssize(window.shape); ++dim)
    place = place + positions(window.shape, dim) * window.strides[dim];
  return {window.shape, {-1}, {place}};
}

Tensor readWindow(const Tensor& storage, const Window& window) {
  if (isKnownZero(numel(window.shape))) return full(window.shape, 0, storage.dtype);
  optional<WindowSteps> steps = findWindowSteps(storage.shape, window);
  if (!steps) return gather(reshape(storage, {storage.numel()}), placesOf(window));
  Tensor part = slice(reshape(storage, steps->grid), steps->starts, steps->counts, steps->steps);
  return broadcast(transpose(reshape(part, steps->sorted), steps->permutation), window.shape);
}

Tensor writeWindow(const Tensor& storage, const Window& window, const Tensor& source) {
  if (isKnownZero(numel(window.shape))) return storage;
  optional<WindowSteps> steps = findWindowSteps(storage.shape, window);
  if (!steps || numel(steps->sorted) != source.numel())
    return scatter(reshape(storage, {storage.numel()}), placesOf(window), source, {});
  Tensor part = reshape(transpose(source, inversePermutation(steps->permutation)), steps->counts);
  return update(reshape(storage, steps->grid), part, steps->starts, steps->steps);
}

}  // namespace

LAZULI_OP("aten::slice.Tensor",
          (Tensor x, int64_t dim, optional<Size> from, optional<Size> to, Size step)) {
  return Span(x, dim, from, to, step).read(x);
}

LAZULI_OP("aten::slice_scatter", (Tensor x, Tensor source, int64_t dim, optional<Size> from,
                                  optional<Size> to, Size step)) {
  return Span(x, dim, from, to, step).write(x, source);
}

LAZULI_OP("aten::slice_backward",
          (Tensor grad, Shape shape, int64_t dim, Size from, Size to, Size step)) {
  requireValid(shape);
  Tensor zeros = full(shape, 0, grad.dtype);
  return Span(zeros, dim, from, to, step).write(zeros, grad);
}

LAZULI_OP("aten::select.int", (Tensor x, int64_t dim, Size index)) {
  Span span = selection(x, dim, index);
  Tensor part = span.read(x);
  Shape strides = part.strides();
  strides.erase(strides.begin() + span.dim);
  return viewOf(part, squeeze(part, {span.dim}), strides);
}

LAZULI_OP("aten::select_scatter", (Tensor x, Tensor source, int64_t dim, Size index)) {
  return selection(x, dim, index).write(x, unsqueeze(source, wrapDim(dim, source.rank() + 1)));
}

LAZULI_OP("aten::select_backward", (Tensor grad, Shape shape, int64_t dim, Size index)) {
  requireValid(shape);
  Tensor zeros = full(shape, 0, grad.dtype);
  return selection(zeros, dim, index).write(zeros, unsqueeze(grad, wrapDim(dim, grad.rank() + 1)));
}

LAZULI_IMPLICIT_OP("aten::split_with_sizes aten::split.sizes aten::unsafe_split_with_sizes",
                   (Tensor x, Shape lengths, int64_t dim)) {
  return split(x, lengths, dim);
}

LAZULI_IMPLICIT_OP("aten::split.Tensor aten::unsafe_split.Tensor",
                   (Tensor x, Size length, int64_t dim)) {
  Size extent = x.size(dim);
  require(length > 0 || extent == 0, "cannot split into parts of {}", length);
  Shape lengths(range(1, extent == 0 ? 0 : ceilDiv(extent, length).pinned()).size(), length);
  lengths.push_back(extent - length * std::ssize(lengths));
  return split(x, lengths, dim);
}

LAZULI_IMPLICIT_OP("aten::unbind.int", (Tensor x, int64_t dim)) {
  Tensors parts;
  for (int64_t index : range(0, x.size(dim).pinned()))
    parts.push_back(call("aten::select.int", {x, Tensor(dim), Tensor(index)})[0]);
  return listOf(parts);
}

LAZULI_IMPLICIT_OP("aten::diagonal", (Tensor x, Size offset, int64_t down, int64_t across)) {
  return Diagonal(x, offset, down, across).read(x);
}

LAZULI_IMPLICIT_OP("aten::diagonal_scatter",
                   (Tensor x, Tensor source, Size offset, int64_t down, int64_t across)) {
  return Diagonal(x, offset, down, across).write(x, source);
}

LAZULI_IMPLICIT_OP("aten::diagonal_backward",
                   (Tensor grad, Shape shape, Size offset, int64_t down, int64_t across)) {
  requireValid(shape);
  Tensor zeros = full(shape, 0, grad.dtype);
  return Diagonal(zeros, offset, down, across).write(zeros, grad);
}

LAZULI_IMPLICIT_OP("aten::unfold", (Tensor x, int64_t over, Size length, int64_t step)) {
  int64_t dim = wrapDim(over, x.rank()), last = x.rank() - 1;
  require(length >= 0 && step > 0, "needs a length and a step");
  if (x.rank() == 0) return viewOf(x, narrow(reshape(x, {1}), 0, 0, length), {1});
  Shape strides = x.strides();
  strides.push_back(std::exchange(strides[dim], strides[dim] * step));
  if (length == 0) {
    Shape shape = x.shape;
    shape[dim] = shape[dim] / step + 1;
    shape.push_back(0);
    return viewOf(x, full(shape, 0, x.dtype), strides);
  }
  return viewOf(x, swapDims(windows(swapDims(x, dim, last), {length}, {step}, {1}), dim, last),
                strides);
}

LAZULI_OP("aten::unfold_backward",
          (Tensor grad, Shape shape, int64_t over, Size length, Size step)) {
  requireValid(shape);
  int64_t dim = wrapDim(over, std::ssize(shape));
  require(grad.rank() == std::ssize(shape) + 1 && grad.size(-1) == length,
          "the gradient {} does not fit windows of {}", grad.shape, shape);
  if (shape.empty()) return sumAll(grad);
  // Eager broadcasts the other dimensions, and PyTorch's decomposition of `istft` counts on that.
  Shape whole = shape;
  whole[dim] = grad.shape[dim];
  whole.push_back(length);
  grad = broadcast(grad, whole);
  Ints follows = range(0, std::ssize(shape));
  follows[dim] = -1;
  Tensor places = positions(grad.shape, dim) * step + positions(grad.shape, grad.rank() - 1);
  return scatter(full(shape, 0, grad.dtype), {grad.shape, follows, {places}}, grad, Fn::Add);
}

LAZULI_OP("aten::as_strided", (Tensor x, Shape shape, Shape strides, optional<Size> offset)) {
  Tensor storage = storageOf(x);
  Window window = windowOf(x, storage, shape, strides, offset);
  return viewOf(x, readWindow(storage, window), strides, window.offset - x.layout.offset);
}

LAZULI_OP("aten::as_strided_scatter",
          (Tensor x, Tensor source, Shape shape, Shape strides, optional<Size> offset)) {
  require(source.shape == shape, "the shape {} does not fit a window of {}", source.shape, shape);
  Tensor storage = storageOf(x);
  Tensor written =
      writeWindow(storage, windowOf(x, storage, shape, strides, offset), source.to(x.dtype));
  Window own{x.shape, x.strides(), x.layout.offset};
  return likeOperands(readWindow(reshape(written, storage.shape), own), {x});
}

}  // namespace lazuli::ops
