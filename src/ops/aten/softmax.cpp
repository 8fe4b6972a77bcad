#include "ops/aten/softmax.h"

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor belowPeak(const Tensor& x, const Ints& dims, bool halfToFloat) {
  require(!halfToFloat, "does not convert from half precision");
  return x - reduce(Fn::Max, x, dims);
}

}  // namespace

Tensor safeSoftmax(const Tensor& x, const Ints& dims) {
  Tensor peak = reduce(Fn::Max, x, dims);
  Tensor weights = exp(x - where(peak == -kInfinity, 0, peak)), total = sum(weights, dims);
  return weights * where(total == 0, 0, 1 / total);
}

Tensor softmaxBackward(const Tensor& grad, const Tensor& y, const Ints& dims) {
  return y * (grad - sum(grad * y, dims));
}

LAZULI_FLOAT_OP("aten::_softmax", (Tensor x, int64_t dim, bool halfToFloat)) {
  Ints dims = wrapDims({dim}, x.rank());
  return composite("softmax", {{"input", x}}, {{"dims", dims}}, [&] {
    Tensor weights = exp(belowPeak(x, dims, halfToFloat));
    return Tensors{weights * (1 / sum(weights, dims))};
  })[0];
}

LAZULI_FLOAT_OP("aten::_safe_softmax", (Tensor x, int64_t dim, optional<DType> dtype)) {
  require(dtype.value_or(x.dtype) == x.dtype, "does not convert");
  Ints dims = wrapDims({dim}, x.rank());
  return composite("safe_softmax", {{"input", x}}, {{"dims", dims}},
                   [&] { return Tensors{safeSoftmax(x, dims)}; })[0];
}

LAZULI_FLOAT_OP("aten::_log_softmax", (Tensor x, int64_t dim, bool halfToFloat)) {
  Ints dims = wrapDims({dim}, x.rank());
  return composite("log_softmax", {{"input", x}}, {{"dims", dims}}, [&] {
    Tensor shifted = belowPeak(x, dims, halfToFloat);
    return Tensors{shifted - log(sum(exp(shifted), dims))};
  })[0];
}

LAZULI_IMPLICIT_OP("aten::softmax.int", (Tensor x, Any dim, optional<DType> dtype)) {
  return call("aten::_softmax", {x.to(dtype.value_or(x.dtype)), dim, Tensor(false)});
}

LAZULI_IMPLICIT_OP("aten::log_softmax.int", (Tensor x, Any dim, optional<DType> dtype)) {
  return call("aten::_log_softmax", {x.to(dtype.value_or(x.dtype)), dim, Tensor(false)});
}

LAZULI_FLOAT_OP("aten::_softmax_backward_data",
                (Tensor grad, Tensor y, int64_t dim, Ignored /*inputDtype*/)) {
  requireFloats({y});
  return softmaxBackward(grad, y, wrapDims({dim}, y.rank()));
}

LAZULI_FLOAT_OP("aten::_log_softmax_backward_data",
                (Tensor grad, Tensor y, int64_t dim, Ignored /*inputDtype*/)) {
  return grad - exp(y) * sum(grad, wrapDims({dim}, y.rank()));
}

}  // namespace lazuli::ops
