// Reductions over some or all dimensions.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor accumulate(Fn fn, const Tensor& x, const optional<Ints>& over, bool keep,
                  optional<DType> asked) {
  DType dtype = asked.value_or(isInexact(x.dtype) ? x.dtype : DType::Int64);
  Ints dims = reducedDims(x, over);
  return finish(reduce(fn, x.to(dtype).to(widened(dtype)), dims).to(dtype), dims, keep);
}

Tensor average(const Tensor& x, const optional<Ints>& over, bool keep, optional<DType> asked) {
  DType dtype = asked.value_or(x.dtype);
  require(isInexact(dtype), "is not defined for {}", dtype);
  Ints dims = reducedDims(x, over);
  return finish(mean(x.to(widened(dtype)), dims).to(dtype), dims, keep);
}

Tensor extreme(Fn fn, const Tensor& x, const optional<Ints>& over, bool keep) {
  Ints dims = reducedDims(x, over);
  require(countAlong(x, dims) != 0, "needs elements, but the shape is {}", x.shape);
  return finish(reduce(fn, x, dims), dims, keep);
}

/// The first place of the extreme, where a NaN beats every number.
Tensor placeOfExtreme(Fn fn, Tensor x, optional<int64_t> over, bool keep) {
  if (!over || x.rank() == 0) {
    wrapDim(over.value_or(0), 0);
    Tensor place = placeOfExtreme(fn, reshape(x, {x.numel()}), 0, false);
    return reshape(place, Shape(keep ? x.rank() : 0, 1));
  }
  int64_t dim = wrapDim(*over, x.rank());
  auto define = [&] {
    Tensor wins = (x == extreme(fn, x, Ints{dim}, true)) | isNan(x);
    return Tensors{reduce(Fn::Min, where(wins, positions(x.shape, dim), x.shape[dim]), {dim})};
  };
  Tensors place =
      composite(fn == Fn::Max ? "argmax" : "argmin", {{"input", x}}, {{"dims", Ints{dim}}}, define);
  return finish(place[0], {dim}, keep);
}

Tensor truth(Fn fn, const Tensor& x, const optional<Ints>& over, bool keep) {
  Ints dims = over ? wrapDims(*over, x.rank()) : range(0, x.rank());
  Tensor result = finish(reduce(fn, x.to(DType::Bool), dims), dims, keep);
  return x.dtype == DType::UInt8 ? result.to(x.dtype) : result;
}

Tensor variance(const Tensor& x, const optional<Ints>& over, const optional<Scalar>& correction,
                bool keep) {
  if (isComplex(x.dtype))
    return variance(realPart(x), over, correction, keep) +
           variance(imaginaryPart(x), over, correction, keep);
  Ints dims = reducedDims(x, over);
  Tensor freedom = maximum(Tensor(countAlong(x, dims)) - correction.value_or(Scalar{1}), 0);
  if (correction && isFloat(correction->dtype))
    freedom = where(isNan(*correction), 0, freedom.to(x.dtype));
  return finish(sum(square(x - mean(x, dims)), dims) / freedom, dims, keep);
}

}  // namespace

LAZULI_OP("aten::sum", (Tensor x, optional<DType> dtype)) {
  return accumulate(Fn::Add, x, {}, false, dtype);
}

LAZULI_OP("aten::sum.dim_IntList",
          (Tensor x, optional<Ints> dims, bool keep, optional<DType> dtype)) {
  return accumulate(Fn::Add, x, dims, keep, dtype);
}

LAZULI_OP("aten::count_nonzero.dim_IntList", (Tensor x, Ints dims)) {
  return accumulate(Fn::Add, x.to(DType::Bool), dims, false, {});
}
LAZULI_OP("aten::count_nonzero", (Tensor x, optional<int64_t> dim)) {
  return accumulate(Fn::Add, x.to(DType::Bool), dim ? Ints{*dim} : Ints(), false, {});
}
LAZULI_OP("aten::prod", (Tensor x, optional<DType> dtype)) {
  return accumulate(Fn::Mul, x, {}, false, dtype);
}

LAZULI_OP("aten::prod.dim_int", (Tensor x, int64_t dim, bool keep, optional<DType> dtype)) {
  return accumulate(Fn::Mul, x, Ints{dim}, keep, dtype);
}

LAZULI_OP("aten::mean", (Tensor x, optional<DType> dtype)) { return average(x, {}, false, dtype); }

LAZULI_OP("aten::mean.dim", (Tensor x, optional<Ints> dims, bool keep, optional<DType> dtype)) {
  return average(x, dims, keep, dtype);
}

LAZULI_OP("aten::max", (Tensor x)) { return extreme(Fn::Max, x, {}, false); }
LAZULI_OP("aten::min", (Tensor x)) { return extreme(Fn::Min, x, {}, false); }
LAZULI_OP("aten::amax", (Tensor x, Ints dims, bool keep)) {
  return extreme(Fn::Max, x, dims, keep);
}
LAZULI_OP("aten::amin", (Tensor x, Ints dims, bool keep)) {
  return extreme(Fn::Min, x, dims, keep);
}

LAZULI_OP("aten::max.dim", (Tensor x, int64_t dim, bool keep)) {
  return {extreme(Fn::Max, x, Ints{dim}, keep), placeOfExtreme(Fn::Max, x, dim, keep)};
}

LAZULI_OP("aten::min.dim", (Tensor x, int64_t dim, bool keep)) {
  return {extreme(Fn::Min, x, Ints{dim}, keep), placeOfExtreme(Fn::Min, x, dim, keep)};
}

LAZULI_OP("aten::argmax", (Tensor x, optional<int64_t> dim, bool keep)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return placeOfExtreme(Fn::Max, x, dim, keep);
}

LAZULI_OP("aten::argmin", (Tensor x, optional<int64_t> dim, bool keep)) {
  require(x.dtype != DType::Bool, "is not defined for bool");
  return placeOfExtreme(Fn::Min, x, dim, keep);
}

LAZULI_OP("aten::all", (Tensor x)) { return truth(Fn::Min, x, {}, false); }
LAZULI_OP("aten::any", (Tensor x)) { return truth(Fn::Max, x, {}, false); }
LAZULI_OP("aten::all.dim", (Tensor x, int64_t dim, bool keep)) {
  return truth(Fn::Min, x, Ints{dim}, keep);
}
LAZULI_OP("aten::any.dim", (Tensor x, int64_t dim, bool keep)) {
  return truth(Fn::Max, x, Ints{dim}, keep);
}
LAZULI_OP("aten::all.dims", (Tensor x, optional<Ints> dims, bool keep)) {
  return truth(Fn::Min, x, dims, keep);
}
LAZULI_OP("aten::any.dims", (Tensor x, optional<Ints> dims, bool keep)) {
  return truth(Fn::Max, x, dims, keep);
}

LAZULI_FLOAT_OP("aten::var.correction",
                (Tensor x, optional<Ints> dims, optional<Scalar> correction, bool keep)) {
  return variance(x, dims, correction, keep);
}

LAZULI_FLOAT_OP("aten::std.correction",
                (Tensor x, optional<Ints> dims, optional<Scalar> correction, bool keep)) {
  return sqrt(variance(x, dims, correction, keep));
}

LAZULI_FLOAT_OP("aten::var_mean.correction",
                (Tensor x, optional<Ints> dims, optional<Scalar> correction, bool keep)) {
  return {variance(x, dims, correction, keep), average(x, dims, keep, {})};
}

LAZULI_FLOAT_OP("aten::std_mean.correction",
                (Tensor x, optional<Ints> dims, optional<Scalar> correction, bool keep)) {
  return {sqrt(variance(x, dims, correction, keep)), average(x, dims, keep, {})};
}

LAZULI_IMPLICIT_OP("aten::var.dim", (Any x, Any dims, bool unbiased, Any keep)) {
  return call("aten::var.correction", {x, dims, Tensor(int(unbiased)), keep});
}
LAZULI_IMPLICIT_OP("aten::std.dim", (Any x, Any dims, bool unbiased, Any keep)) {
  return call("aten::std.correction", {x, dims, Tensor(int(unbiased)), keep});
}
LAZULI_IMPLICIT_OP("aten::var", (Any x, Any unbiased)) {
  return call("aten::var.dim", {x, {}, unbiased, Tensor(false)});
}
LAZULI_IMPLICIT_OP("aten::std", (Any x, Any unbiased)) {
  return call("aten::std.dim", {x, {}, unbiased, Tensor(false)});
}

LAZULI_OP("aten::logsumexp", (Tensor self, Ints over, bool keep)) {
  DType dtype = isFloat(self.dtype) ? self.dtype : DType::Float32;
  Ints dims = reducedDims(self, over);
  Tensor x = self.to(widened(dtype)), peak = reduce(Fn::Max, x, dims);
  Tensor shift = where(abs(peak) == kInfinity, 0, peak);
  return finish((log(sum(exp(x - shift), dims)) + shift).to(dtype), dims, keep);
}

LAZULI_OP("aten::nansum", (Tensor x, optional<Ints> dims, bool keep, optional<DType> dtype)) {
  return accumulate(Fn::Add, where(isNan(x), false, x), dims, keep, dtype);
}

LAZULI_OP("aten::aminmax", (Tensor x, optional<int64_t> dim, bool keep)) {
  Ints dims = dim ? Ints{*dim} : Ints();
  return {extreme(Fn::Min, x, dims, keep), extreme(Fn::Max, x, dims, keep)};
}

LAZULI_OP("aten::trace", (Tensor x)) {
  require(x.rank() == 2 && x.dtype != DType::Bool, "needs a matrix of numbers");
  return accumulate(Fn::Add, call("aten::diagonal", {x, Tensor(0), Tensor(0), Tensor(1)})[0], {},
                    false, {});
}

}  // namespace lazuli::ops
