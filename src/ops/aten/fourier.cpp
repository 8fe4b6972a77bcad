// Fourier transforms. Each along one dimension is a composite, whose definition is matmuls.

#include <algorithm>
#include <bit>

#include "ops/define.h"

namespace lazuli::ops {
namespace {

constexpr int kForward = -1, kInverse = 1;
/// A longer transform is made of shorter ones.
constexpr int64_t kLongestProduct = 512;

/// `exp(sign * 2πi * turns / length)`. Whole turns come off first, where that is still exact.
Tensor rootsOfUnity(const Tensor& turns, Size length, int sign, DType dtype) {
  Tensor rest = turns % length;
  rest = where(rest * 2 > length, rest - length, rest);
  return onUnitCircle(rest.to(partType(dtype)) / length * (2 * kPi * sign));
}

Tensor tableOfRoots(Size rows, Size columns, Size length, int sign, DType dtype) {
  return rootsOfUnity(unsqueeze(iota(rows), 1) * iota(columns), length, sign, dtype);
}

Tensor rowsOf(const Tensor& x) {
  return reshape(x, {numel({x.shape.begin(), x.shape.end() - 1}), x.shape.back()});
}

/// `rows` in the place of those of `x`.
Tensor withRows(const Tensor& x, const Tensor& rows) {
  Shape shape = x.shape;
  shape.back() = rows.shape[1];
  return reshape(rows, shape);
}

Tensor extended(const Tensor& rows, Size length) {
  return place(rows, 0, {0, 0}, {rows.shape[0], length});
}

Tensor byProduct(const Tensor& rows, Size length, Size count, int sign) {
  return bilinear(rows, tableOfRoots(rows.shape[1], count, length, sign, rows.dtype), matmul);
}

Tensor transformRows(const Tensor& rows, Size length, Size count, int sign);

/// Cooley and Tukey's method, for rows of `outer * inner` elements.
Tensor byFactors(const Tensor& rows, Size outer, Size inner, int sign) {
  auto alongLast = [&](const Tensor& x) {
    Size length = x.shape.back();
    return withRows(x, length.isConstant() ? transformRows(rowsOf(x), length, length, sign)
                                           : byProduct(rowsOf(x), length, length, sign));
  };
  Tensor y = alongLast(transposed(reshape(rows, {rows.shape[0], outer, inner})));
  y = y * tableOfRoots(inner, outer, outer * inner, sign, rows.dtype);
  return reshape(transposed(alongLast(transposed(y))), rows.shape);
}

/// Bluestein's method: a convolution with a chirp, by transforms of a length that has factors.
Tensor byChirp(const Tensor& rows, int sign) {
  constexpr int64_t kFactor = 256;
  const Size length = rows.shape[1], inner = ceilDiv(2 * length, kFactor);
  const Size other = inner.isConstant() ? int64_t(std::bit_ceil(uint64_t(inner.example()))) : inner,
             padded = kFactor * other;
  auto chirp = [&](const Tensor& at) {
    return rootsOfUnity(square(at), 2 * length, sign, rows.dtype);
  };
  auto transform = [&](const Tensor& x, int way) { return byFactors(x, kFactor, other, way); };
  Tensor distance = minimum(minimum(iota(padded), padded - iota(padded)), length);
  Tensor filter = unsqueeze(where(distance < length, conjugate(chirp(distance)), 0), 0);
  Tensor spectrum = transform(extended(rows * chirp(iota(length)), padded), kForward);
  Tensor sums = transform(spectrum * transform(filter, kForward), kInverse);
  return narrow(sums, 1, 0, length) * chirp(iota(length)) / padded;
}

/// The first `count` sums of a transform of `length`. What the rows lack of that is zero.
Tensor transformRows(const Tensor& rows, Size length, Size count, int sign) {
  if (length.isConstant() && length <= kLongestProduct) return byProduct(rows, length, count, sign);
  int64_t factor = 1;
  for (int64_t each = 2; length.isConstant() && each * each <= length; ++each)
    if (length % each == 0) factor = each;
  Tensor whole = extended(rows, length);
  return narrow(factor > 1 ? byFactors(whole, factor, length / factor, sign) : byChirp(whole, sign),
                1, 0, count);
}

/// A composite on the rows along `dim`, which takes and gives complex numbers as pairs.
Tensor fourierAlong(const Tensor& x, int64_t dim, const char* kind, int sign, Size length,
                    const std::function<Tensor(const Tensor& rows)>& define) {
  Tensor turned = swapDims(x, dim, x.rank() - 1), rows = rowsOf(turned);
  Tensor input = isComplex(x.dtype) ? toPairs(rows) : rows;
  require(length > 0, "cannot transform {} elements", length);
  Tensor result = composite(kind, {{"input", input}}, {{"inverse", sign == kInverse}}, [&] {
    Tensor y = define(isComplex(x.dtype) ? fromPairs(input) : input);
    return Tensors{isComplex(y.dtype) ? toPairs(y) : y};
  })[0];
  return swapDims(withRows(turned, result.rank() == 3 ? fromPairs(result) : result), dim,
                  x.rank() - 1);
}

Tensor complexTransform(Tensor x, std::span<const int64_t> dims, int sign) {
  for (int64_t dim : dims) {
    Size length = x.shape[dim];
    x = fourierAlong(x, dim, "fft", sign, length,
                     [&](const Tensor& rows) { return transformRows(rows, length, length, sign); });
  }
  return x;
}

/// Unlike `wrapDims`, it keeps their order: the last is the one that is halved.
Ints transformedDims(const Tensor& x, Ints dims) {
  require(wrapDims(dims, x.rank()).size() == dims.size() && x.numel() > 0,
          "cannot transform the shape {}", x.shape);
  for (int64_t& dim : dims) dim = wrapDim(dim, x.rank());
  return dims;
}

/// `normalization` is 0 for none, 1 for the root of `count`, and 2 for `count`.
Tensor normalized(const Tensor& x, int64_t normalization, Size count) {
  if (normalization == 0) return x;
  Tensor divisor = Tensor(count).to(partType(x.dtype));
  Tensor scale = 1 / (normalization == 1 ? sqrt(divisor) : divisor);
  return isComplex(x.dtype) ? bilinear(x, scale, std::multiplies<Tensor>()) : x * scale;
}

/// Eager puts the transformed dimensions innermost, and keeps the order of the others.
Tensor inFourierOrder(const Tensor& result, const Tensor& x, const Ints& dims, bool isHalved) {
  const Shape strides = x.strides();
  auto place = [&](int64_t dim) {
    return std::tuple(isHalved && dim == dims.back(), std::ranges::count(dims, dim),
                      -strides[dim].example());
  };
  Ints order = range(0, x.rank());
  std::ranges::stable_sort(order, {}, place);
  return inOrder(result, order);
}

}  // namespace

LAZULI_OP("aten::_fft_c2c", (Tensor x, Ints over, int64_t normalization, bool isForward)) {
  require(isComplex(x.dtype), "is not defined for {}", x.dtype);
  Ints dims = transformedDims(x, over);
  Tensor y = complexTransform(x, dims, isForward ? kForward : kInverse);
  return inFourierOrder(normalized(y, normalization, countAlong(x, dims)), x, dims, false);
}

LAZULI_OP("aten::_fft_r2c", (Tensor x, Ints over, int64_t normalization, bool isHalved)) {
  require(isFloat(x.dtype) && !isHalf(x.dtype) && !over.empty(), "is not defined for {}", x.dtype);
  Ints dims = transformedDims(x, over);
  Size length = x.shape[dims.back()];
  auto define = [&](const Tensor& rows) {
    return transformRows(rows, length, length / 2 + 1, kForward);
  };
  Tensor y = isHalved ? fourierAlong(x, dims.back(), "rfft", kForward, length, define)
                      : x.to(complexType(x.dtype));
  y = complexTransform(y, std::span(dims).first(dims.size() - isHalved), kForward);
  return inFourierOrder(normalized(y, normalization, countAlong(x, dims)), x, dims, true);
}

LAZULI_OP("aten::_fft_c2r", (Tensor x, Ints over, int64_t normalization, Size length)) {
  require(isComplex(x.dtype) && !over.empty(), "is not defined for {}", x.dtype);
  Ints dims = transformedDims(x, over);
  Size half = length / 2 + 1;
  require(x.shape[dims.back()] >= half, "{} is too short for {} results", x.shape, length);
  auto define = [&](const Tensor& rows) {
    // Each frequency stands for its mirror image too, unless it is its own.
    Tensor isAlone = (iota(half) == 0) | (iota(half) * 2 == length);
    Tensor both = complexOf(where(isAlone, realPart(rows), 2 * realPart(rows)),
                            where(isAlone, 0, 2 * imaginaryPart(rows)));
    return realPart(transformRows(both, length, length, kInverse));
  };
  Tensor y = complexTransform(narrow(x, dims.back(), 0, half),
                              std::span(dims).first(dims.size() - 1), kInverse);
  y = fourierAlong(y, dims.back(), "irfft", kInverse, length, define);
  y = normalized(y, normalization, countAlong(y, dims));
  // It transforms the other dimensions first, into a copy.
  return inFourierOrder(y, x, dims.size() > 1 ? Ints{dims.back()} : dims, true);
}

}  // namespace lazuli::ops
