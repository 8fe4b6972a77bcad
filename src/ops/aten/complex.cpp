// Making complex tensors, and seeing their parts.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// A view whose elements are `transform` of those of `x`. So are those of its storage, which
/// `as_strided` may read. `restride` counts the strides and the offset in the new elements.
Tensor transformedView(const Tensor& x, Tensor (*transform)(const Tensor&),
                       const std::function<Tensor::Layout(const Tensor&)>& restride) {
  auto laidOut = [&](const Tensor& tensor) {
    Tensor result = transform(tensor);
    result.layout = restride(tensor);
    return result;
  };
  Tensor view = laidOut(x);
  if (x.layout.base) view.layout.base = std::make_shared<Tensor>(laidOut(*x.layout.base));
  return view;
}

Tensor::Layout sameLayout(const Tensor& x) { return {x.layout.strides, x.layout.offset}; }

Tensor::Layout layoutOfPairs(const Tensor& x) {
  Shape strides = x.strides();
  for (Size& stride : strides) stride *= 2;
  strides.push_back(1);
  return {strides, x.layout.offset * 2};
}

}  // namespace

LAZULI_OP("aten::complex", (Tensor real, Tensor imaginary)) {
  return likeOperands(complexOf(real, imaginary), {real, imaginary});
}

LAZULI_OP("aten::polar", (Tensor radius, Tensor angle)) {
  require(radius.dtype == angle.dtype, "the dtypes {} and {} differ", radius.dtype, angle.dtype);
  return likeOperands(complexOf(radius * cos(angle), radius * sin(angle)), {radius, angle});
}

LAZULI_IMPLICIT_OP("aten::view_as_real", (Tensor x)) {
  require(isComplex(x.dtype), "is not defined for {}", x.dtype);
  return transformedView(x, toPairs, layoutOfPairs);
}

LAZULI_IMPLICIT_OP("aten::view_as_complex", (Tensor pairs)) {
  Tensor result = fromPairs(pairs);
  Shape strides = pairs.strides();
  strides.pop_back();
  for (Size& stride : strides) stride = stride / 2;
  result.layout = {strides, pairs.layout.offset / 2};
  if (!pairs.layout.base || !denseOrder(pairs.layout.base->shape, pairs.layout.base->strides()))
    return result;
  Tensor storage = flat(storageOf(pairs));
  Size count = storage.shape[0] / 2;
  result.layout.base =
      std::make_shared<Tensor>(fromPairs(reshape(narrow(storage, 0, 0, 2 * count), {count, 2})));
  return result;
}

LAZULI_IMPLICIT_OP("aten::_conj", (Tensor x)) { return transformedView(x, conjugate, sameLayout); }

LAZULI_IMPLICIT_OP("aten::_neg_view", (Tensor x)) {
  return transformedView(x, [](const Tensor& each) { return -each; }, sameLayout);
}

LAZULI_POINTWISE("aten::_conj_physical aten::conj_physical", (Tensor x)) { return conjugate(x); }

}  // namespace lazuli::ops
