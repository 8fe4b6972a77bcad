// Nearest and linear resizing in one to three dimensions, and their gradients.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/define.h"
#include "ops/eager_variant.h"

namespace lazuli::ops {
namespace {

enum class Mode : uint8_t { Nearest, NearestExact, Linear, LinearCorners };
using Scales = std::vector<optional<Scalar>>;

Mode linear(bool alignCorners) { return alignCorners ? Mode::LinearCorners : Mode::Linear; }

/// Where the elements of the result come from along one dimension. Sizes are compared in the
/// graph, not here, so that one compilation serves them all.
struct Sources {
  Sources(Mode mode, Size from, Size to, const optional<Scalar>& scale, DType dtype)
      : low(iota(to)), high(low), weight(0) {
    auto real = [&](const Tensor& number) { return number.to(dtype); };
    Tensor step = real(from) / real(to), index = real(low), same = Tensor(from) == to;
    if (scale) step = where(*scale > 0, real(1.0 / *scale), step);
    if (mode == Mode::Nearest || mode == Mode::NearestExact) {
      Tensor at = (mode == Mode::Nearest ? index : index + 0.5) * step;
      Tensor scaled = minimum(at.to(DType::Float32).to(DType::Int64), from - 1);
      low = mode == Mode::Nearest && scale
                ? where(same, low, where(Tensor(2 * from) == to, low >> 1, scaled))
                : scaled;
      return;
    }
    Tensor at = mode == Mode::LinearCorners
                    ? index * (real(from - 1) / maximum(real(to - 1), 1))
                    : maximum(sourceOfCentre(index, step, eagerVariant().fusesResizing), 0);
    at = where(same, index, at);
    low = minimum(at.to(DType::Int64), from - 1);
    high = where(same, low, minimum(low + 1, from - 1));
    weight = clamp(at - real(low), 0, 1);
  }

  Tensor low, high, weight;  ///< The weight is that of `high`.
};

class Resize {
 public:
  Resize(Mode mode, const Shape& input, const Shape& size, const Scales& scales, DType dtype)
      : input_(input), output_(input), blends_(mode >= Mode::Linear) {
    require(size.size() == scales.size() && input.size() == size.size() + 2 &&
                numel({input.begin() + 1, input.end()}) > 0 && numel(size) > 0,
            "cannot resize {} to {}", input, size);
    requireValid(size);
    require(isFloat(dtype) || (dtype == DType::UInt8 && !blends_), "is not defined for {}", dtype);
    for (size_t i = 0; i < size.size(); ++i)
      sources_.emplace_back(mode, input[i + 2], output_[i + 2] = size[i], scales[i],
                            dtype == DType::Float64 ? dtype : DType::Float32);
  }

  Tensor forward(const Tensor& x) const {
    Tensor y = x.to(widened(x.dtype));
    if (!blends_) y = gather(y, nearest());
    for (int64_t dim = x.rank() - 1; blends_ && dim >= 2; --dim) {
      Tensor sum = 0;
      for (const auto& [indexing, weight] : taps(y.shape, dim))
        sum = sum.weak ? gather(y, indexing) * weight : sum + gather(y, indexing) * weight;
      y = sum;
    }
    return channelsLastIf(looksChannelsLast(x), y.to(x.dtype));
  }

  Tensor backward(const Tensor& grad) const {
    require(grad.shape == output_ && isFloat(grad.dtype), "the gradient must have the shape {}",
            output_);
    Tensor y = grad.to(widened(grad.dtype));
    if (!blends_) y = scatter(full(input_, 0, y.dtype), nearest(), y, Fn::Add);
    for (int64_t dim = 2; blends_ && dim < grad.rank(); ++dim) {
      Shape shape = y.shape;
      shape[dim] = input_[dim];
      Tensor sum = full(shape, 0, y.dtype);
      for (const auto& [indexing, weight] : taps(shape, dim))
        sum = scatter(sum, indexing, y * weight, Fn::Add);
      y = sum;
    }
    return channelsLastIf(looksChannelsLast(grad), y.to(grad.dtype));
  }

 private:
  Indexing nearest() const {
    Indexing indexing{output_, {0, 1}};
    for (const Sources& sources : sources_) {
      indexing.indices.push_back(
          along(sources.low, std::ssize(indexing.follows), std::ssize(output_)));
      indexing.follows.push_back(-1);
    }
    return indexing;
  }

  /// The two neighbours and their weights, for resizing one dimension of `shape`.
  std::vector<std::pair<Indexing, Tensor>> taps(Shape shape, int64_t dim) const {
    shape[dim] = output_[dim];
    auto spread = [&](const Tensor& vector) {
      return broadcast(along(vector, dim, std::ssize(shape)), shape);
    };
    const Sources& sources = sources_[dim - 2];
    return {{elementsAt(spread(sources.low), dim), spread(1 - sources.weight)},
            {elementsAt(spread(sources.high), dim), spread(sources.weight)}};
  }

  Shape input_, output_;
  bool blends_;
  std::vector<Sources> sources_;
};

/// Element `i` of the result lies at `(i * step + offset) / unit` in the input.
struct Sampling {
  int64_t step, offset, unit;
};

/// Whether the fraction gives what eager gets in floats, with this step: the same pixels, and the
/// same weights but for rounding.
bool isFaithful(const Sampling& sampling, Mode mode, int64_t to, float step) {
  constexpr double kRounding = 2e-6;
  return std::ranges::all_of(range(0, to), [&](int64_t i) {
    double exact = double(i * sampling.step + sampling.offset) / double(sampling.unit);
    bool isCentred = mode == Mode::NearestExact || mode == Mode::Linear;
    float found = (float(i) + (isCentred ? 0.5F : 0.0F)) * step;
    if (mode < Mode::Linear) return std::floor(found) == std::floor(exact + 0.5);
    return std::abs((isCentred ? found - 0.5F : found) - exact) < kRounding;
  });
}

/// Empty if no such fraction is faithful.
optional<Sampling> samplingOf(Mode mode, int64_t from, int64_t to, optional<double> scale) {
  constexpr int64_t kLongest = 1 << 14, kLargestDenominator = 100;
  if (from == to) return Sampling{1, 0, 1};
  if (to > kLongest || scale > kLongest) return {};
  if (mode == Mode::LinearCorners) {
    Sampling corners{from - 1, 0, to - 1};
    return to > 1 && isFaithful(corners, mode, to, float(from - 1) / float(to - 1))
               ? optional(corners)
               : std::nullopt;
  }
  int64_t common = std::gcd(from, to), above = from / common, below = to / common;
  if (scale <= 0 || (mode == Mode::Nearest && to == 2 * from)) scale.reset();
  if (scale) {
    for (above = 1; std::fmod(*scale * double(above), 1) != 0;)
      if (++above > kLargestDenominator) return {};
    below = int64_t(*scale * double(above));
  }
  Sampling sampling{2 * above, (mode == Mode::Nearest ? 0 : above) - below, 2 * below};
  return isFaithful(sampling, mode, to, scale ? float(1 / *scale) : float(from) / float(to))
             ? optional(sampling)
             : std::nullopt;
}

/// A composite, if whole numbers describe it.
Tensor resize(Mode mode, Tensor x, const Shape& size, const Scales& scales) {
  auto define = [&] { return Tensors{Resize(mode, x.shape, size, scales, x.dtype).forward(x)}; };
  if (x.shape.size() != size.size() + 2 || scales.size() != size.size()) return define()[0];
  Ints steps, offsets, units;
  for (size_t i = 0; i < size.size(); ++i) {
    Size from = x.shape[i + 2];
    optional<double> scale = scales[i] ? scales[i]->constant() : std::nullopt;
    optional<Sampling> sampling;
    if (isConstant({from, size[i]}) && from > 0 && size[i] > 0 && (scale || !scales[i]))
      sampling = samplingOf(mode, from.example(), size[i].example(), scale);
    if (!sampling) return define()[0];
    steps.push_back(sampling->step);
    offsets.push_back(sampling->offset);
    units.push_back(sampling->unit);
  }
  return composite(
      "resize", {{"input", x}},
      {{"blends", mode >= Mode::Linear}, {"steps", steps}, {"offsets", offsets}, {"units", units}},
      define)[0];
}

/// The overloads that take either a size or scales.
Tensor resizeTo(Mode mode, const Tensor& x, const optional<Shape>& given,
                const optional<std::vector<double>>& factors) {
  require(
      given.has_value() != factors.has_value() && (given || std::ssize(*factors) == x.rank() - 2),
      "needs either a size or a scale for each dimension");
  Shape size = given.value_or(Shape());
  Scales scales(size.size());
  for (double factor : factors.value_or(std::vector<double>())) {
    Size extent = x.shape[size.size() + 2];
    size.push_back(factor == std::floor(factor) ? extent * int64_t(factor)
                   : extent.isConstant()        ? int64_t(double(extent.example()) * factor)
                                         : dataSize((Tensor(extent) * factor).to(DType::Int64)));
    scales.push_back(Scalar{factor});
  }
  return resize(mode, x, size, scales);
}

LAZULI_IMPLICIT_OP("aten::upsample_nearest2d.vec",
                   (Tensor x, optional<Shape> size, optional<std::vector<double>> factors)) {
  return resizeTo(Mode::Nearest, x, size, factors);
}

LAZULI_IMPLICIT_OP("aten::upsample_bilinear2d.vec", (Tensor x, optional<Shape> size, bool corners,
                                                     optional<std::vector<double>> factors)) {
  return resizeTo(linear(corners), x, size, factors);
}

template <typename... Scale>
bool defineResize(const std::string& nearest, const std::string& exact,
                  const std::string& blended) {
  auto defineNearest = []<Mode kMode>(const std::string& name) {
    define(
        name, Style::Plain, +[](Tensor x, Shape size, Scale... scales) -> Results {
          return resize(kMode, x, size, {scales...});
        });
    define(
        name + "_backward", Style::Plain,
        +[](Tensor grad, Shape size, Shape input, Scale... scales) -> Results {
          return Resize(kMode, input, size, {scales...}, grad.dtype).backward(grad);
        });
  };
  defineNearest.template operator()<Mode::Nearest>(nearest);
  defineNearest.template operator()<Mode::NearestExact>(exact);
  define(
      blended, Style::Plain, +[](Tensor x, Shape size, bool corners, Scale... scales) -> Results {
        return resize(linear(corners), x, size, {scales...});
      });
  return define(
      blended + "_backward", Style::Plain,
      +[](Tensor grad, Shape size, Shape input, bool corners, Scale... scales) -> Results {
        return Resize(linear(corners), input, size, {scales...}, grad.dtype).backward(grad);
      });
}

// The ops differ only in having a scale for each dimension.
using Scale = optional<Scalar>;
const bool resizingDefined =
    defineResize<Scale>("aten::upsample_nearest1d", "aten::_upsample_nearest_exact1d",
                        "aten::upsample_linear1d") &&
    defineResize<Scale, Scale>("aten::upsample_nearest2d", "aten::_upsample_nearest_exact2d",
                               "aten::upsample_bilinear2d") &&
    defineResize<Scale, Scale, Scale>("aten::upsample_nearest3d", "aten::_upsample_nearest_exact3d",
                                      "aten::upsample_trilinear3d");

}  // namespace
}  // namespace lazuli::ops
