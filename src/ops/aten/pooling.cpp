// Max and average pooling in two and three dimensions, and their gradients.

#include "ops/aten/pooling.h"

namespace lazuli::ops {

Tensor placesOfPeaks(const Tensor& taps, const Tensor& peaks, const Tensor& places,
                     const Ints& dims, Size area) {
  // Eager takes the last NaN, or else the first maximum. Negated places make both a minimum.
  Tensor best =
      reduce(Fn::Min, where(isNan(taps), ~places, where(taps == peaks, places, area)), dims);
  return squeeze(where(best < 0, ~best, best), dims).to(DType::Int64);
}

Tensor spreadInto(const Shape& image, int64_t count, const Tensor& values, const Tensor& places,
                  optional<Fn> combine) {
  Shape flattened(image.begin(), image.end() - count);
  flattened.push_back(numel({image.end() - count, image.end()}));
  Ints follows = range(0, std::ssize(flattened));
  follows.back() = -1;
  return reshape(
      scatter(full(flattened, 0, values.dtype), {values.shape, follows, {places}}, values, combine),
      image);
}

namespace {

/// Windows over the last `count` dimensions of an image.
class Pool {
 public:
  Pool(int64_t count, const Tensor& image, const Ints& kernel, const Ints& strides,
       const Ints& padding, const Ints& dilations, bool ceilMode)
      : count_(count),
        image_(image),
        taps_(toShape(perDim(kernel, count))),
        strides_(perDim(strides.empty() ? kernel : strides, count)),
        dilations_(perDim(dilations, count)),
        low_(toShape(perDim(padding, count))),
        ceilMode_(ceilMode) {
    require((image.rank() == count + 1 || image.rank() == count + 2) &&
                image.size(-count - 1) * numel(extents()) != 0,
            "an image cannot have the shape {}", image.shape);
    pooled_ = image.shape;
    for (int64_t i = 0; i < count; ++i) {
      require(taps_[i] > 0 && strides_[i] > 0 && dilations_[i] > 0 && low_[i] >= 0 &&
                  low_[i] <= taps_[i] / 2,
              "the kernel, stride and dilation must be positive, and the padding at most half the "
              "kernel");
      Size extent = extents()[i], span = (taps_[i] - 1) * dilations_[i] + 1;
      Size last = (extent + 2 * low_[i] - span + (ceilMode ? strides_[i] - 1 : 0)) / strides_[i];
      // A window may not start in the padding at the far end.
      if (ceilMode) last = smaller(last, (extent + low_[i] - 1) / strides_[i]);
      require(last >= 0, "the kernel {} is larger than the image {}", taps_, image.shape);
      high_.push_back(last * strides_[i] + span - extent - low_[i]);
      pooled_.end()[i - count] = last + 1;
    }
  }

  Results maxima() const {
    DType dtype = widened(image_.dtype);
    require(area() < highestInteger(DType::Int32) && dtype != DType::Bool,
            "cannot pool {} of shape {}", dtype, image_.shape);
    auto tapsOf = [&](const Tensor& x) {
      return windowsOf(x.to(dtype), isFloat(dtype) ? Tensor(-kInfinity) : lowestInteger(dtype));
    };
    Tensor peaks = pooling("max_pool", image_, {}, [&](const Tensor& x) {
      return reshape(reduce(Fn::Max, tapsOf(x), tapDims()), pooled_).to(x.dtype);
    });
    return {finish(peaks), finish(placesOfPeaks(tapsOf(image_), overTaps(peaks.to(dtype)),
                                                places(DType::Int32), tapDims(), area()))};
  }

  Tensor maximaBackward(const Tensor& grad, const Tensor& places) const {
    require(grad.shape == pooled_ && places.shape == pooled_, "the gradient needs the shape {}",
            pooled_);
    constexpr int64_t kFewWindows = 4;
    return windowsOverBlock() <= kFewWindows ? collect(grad, places) : spread(grad, places);
  }

  Tensor averages(bool countPadding, optional<int64_t> given) const {
    DType dtype = image_.dtype;
    require(isFloat(dtype) || dtype == DType::Int64, "is not defined for {}", dtype);
    auto sums = [&](const Tensor& x) { return reshape(sum(windowsOf(x, 0), tapDims()), pooled_); };
    auto means = [&](const Tensor& x) {
      return (pooling("sum_pool", x.to(widened(dtype)), {}, sums) / divisor(countPadding, given))
          .to(dtype);
    };
    return finish(given
                      ? means(image_)
                      : pooling("average_pool", image_, {{"counts_padding", countPadding}}, means));
  }

  Tensor averagesBackward(const Tensor& grad, bool countPadding, optional<int64_t> given) const {
    require(grad.shape == pooled_, "the gradient needs the shape {}", pooled_);
    Tensor share = overTaps(grad / divisor(countPadding, given)), at = places(DType::Int64);
    return spread(where(at < area(), share, 0), at);
  }

 private:
  Shape extents() const { return {image_.shape.end() - count_, image_.shape.end()}; }
  Size area() const { return numel(extents()); }
  Ints tapDims() const { return range(image_.rank(), image_.rank() + count_); }

  Tensor pooling(std::string_view kind, Tensor x, std::vector<CompositeSetting> settings,
                 const std::function<Tensor(const Tensor&)>& define) const {
    settings.insert(settings.end(), {{"window", evaluate(taps_, {})},
                                     {"strides", strides_},
                                     {"padding", evaluate(low_, {})},
                                     {"dilations", dilations_},
                                     {"ceil_mode", ceilMode_}});
    return composite(kind, {{"input", x}}, settings, [&] { return Tensors{define(x)}; })[0];
  }

  /// One value for each window, shaped to broadcast against its taps.
  Tensor overTaps(const Tensor& x) const {
    Shape shape = pooled_;
    shape.resize(shape.size() + count_, 1);
    return reshape(x, shape);
  }

  /// `[..., positions..., taps...]`, with `fill` outside the image.
  Tensor windowsOf(const Tensor& x, const Tensor& fill) const {
    Shape low(x.rank() - count_), high = low;
    low.insert(low.end(), low_.begin(), low_.end());
    high.insert(high.end(), high_.begin(), high_.end());
    return windows(pad(x, fill, low, high), taps_, strides_, dilations_);
  }

  /// For each tap its place in the flattened image, or `area()` outside.
  Tensor places(DType dtype) const {
    return windowsOf(reshape(iota(area(), dtype), extents()), area());
  }

  /// The image in which each of `values` is added at its place.
  Tensor spread(const Tensor& values, const Tensor& places) const {
    return finish(spreadInto(image_.shape, count_, values, places, Fn::Add));
  }

  /// A block is a stride of pixels. Along dimension `i`, block b lies in the windows from
  /// `b - windowsBefore(i)`, which are `windowsAlong(i)`.
  int64_t windowsBefore(int64_t i) const {
    return (((taps_[i] - 1) * dilations_[i] - low_[i]) / strides_[i]).example();
  }
  int64_t windowsAlong(int64_t i) const {
    return windowsBefore(i) + ceilDiv(low_[i], strides_[i]).example() + 1;
  }
  int64_t windowsOverBlock() const {
    int64_t count = 1;
    for (int64_t i = 0; i < count_; ++i) count *= windowsAlong(i);
    return count;
  }

  /// `spread` for one value in each window, without a scatter: each pixel asks the windows over its
  /// block whether they chose it.
  Tensor collect(const Tensor& values, const Tensor& places) const {
    const int64_t rank = image_.rank(), first = rank - count_;
    Shape low(rank), padded = pooled_, blocks = pooled_, whole = pooled_;
    Shape inBlocks(pooled_.begin(), pooled_.begin() + first), oneInBlock = inBlocks;
    Tensor own = full({}, 0, DType::Int32);
    for (int64_t i = 0; i < count_; ++i) {
      low[first + i] = windowsBefore(i);
      padded[first + i] += 2 * windowsAlong(i) + 1;
      blocks[first + i] = ceilDiv(extents()[i], strides_[i]);
      whole[first + i] = blocks[first + i] * strides_[i];
      inBlocks.insert(inBlocks.end(), {blocks[first + i], strides_[i]});
      oneInBlock.insert(oneInBlock.end(), {blocks[first + i], 1});
      auto counting = [&](Size length, int64_t dim) {
        return along(iota(length, DType::Int32), first + 2 * i + dim, rank + count_);
      };
      own = own * extents()[i] + counting(blocks[first + i], 0) * strides_[i] +
            counting(strides_[i], 1);
    }
    const Tensor allChosen = place(places.to(DType::Int32), -1, low, padded),
                 allValues = place(values, 0, low, padded);
    optional<Tensor> total;
    for (int64_t number = 0; number < windowsOverBlock(); ++number) {
      Shape starts(rank);
      for (int64_t i = 0, rest = number; i < count_; rest /= windowsAlong(i++))
        starts[first + i] = rest % windowsAlong(i);
      auto shifted = [&](const Tensor& all) {
        return broadcast(reshape(slice(all, starts, blocks, Shape(rank, 1)), oneInBlock), inBlocks);
      };
      const Tensor share = where(shifted(allChosen) == own, shifted(allValues), 0);
      total = total ? *total + share : share;
    }
    return finish(slice(reshape(total.value(), whole), Shape(rank), image_.shape, Shape(rank, 1)));
  }

  /// What each window's sum is divided by.
  Tensor divisor(bool countPadding, optional<int64_t> given) const {
    require(given != 0, "the divisor must not be zero");
    if (given) return *given;
    if (!ceilMode_ && (countPadding || same(low_, Shape(count_)))) return numel(taps_);
    Tensor result = 1;
    for (int64_t i = 0; i < count_; ++i) {
      Size margin = countPadding ? low_[i] : 0;
      Tensor start = along(iota(pooled_.end()[i - count_]), i, count_) * strides_[i] - low_[i];
      result =
          result * (minimum(start + taps_[i], extents()[i] + margin) - maximum(start, -margin));
    }
    return result;
  }

  Tensor finish(const Tensor& x) const { return laidOutLike(image_, count_, x); }

  int64_t count_;
  Tensor image_;
  Shape taps_;
  Ints strides_, dilations_;
  Shape low_, high_, pooled_;
  bool ceilMode_;
};

template <int kCount>
bool definePooling(const std::string& max, const std::string& average) {
  define(
      max, Style::Plain,
      +[](Tensor x, Ints kernel, Ints strides, Ints padding, Ints dilations, bool ceilMode) {
        return Pool(kCount, x, kernel, strides, padding, dilations, ceilMode).maxima();
      });
  define(
      max + "_backward", Style::Floating,
      +[](Tensor grad, Tensor x, Ints kernel, Ints strides, Ints padding, Ints dilations,
          bool ceilMode, Tensor places) -> Results {
        return Pool(kCount, x, kernel, strides, padding, dilations, ceilMode)
            .maximaBackward(grad, places);
      });
  define(
      average, Style::Plain,
      +[](Tensor x, Ints kernel, Ints strides, Ints padding, bool ceilMode, bool countPadding,
          optional<int64_t> divisor) -> Results {
        return Pool(kCount, x, kernel, strides, padding, {1}, ceilMode)
            .averages(countPadding, divisor);
      });
  return define(
      average + "_backward", Style::Floating,
      +[](Tensor grad, Tensor x, Ints kernel, Ints strides, Ints padding, bool ceilMode,
          bool countPadding, optional<int64_t> divisor) -> Results {
        return Pool(kCount, x, kernel, strides, padding, {1}, ceilMode)
            .averagesBackward(grad, countPadding, divisor);
      });
}

const bool poolingDefined = definePooling<2>("aten::max_pool2d_with_indices", "aten::avg_pool2d") &&
                            definePooling<3>("aten::max_pool3d_with_indices", "aten::avg_pool3d");

LAZULI_IMPLICIT_OP("aten::max_pool2d",
                   (Any x, Any kernel, Any strides, Any padding, Any dilations, Any ceilMode)) {
  return call("aten::max_pool2d_with_indices",
              {x, kernel, strides, padding, dilations, ceilMode})[0];
}

LAZULI_IMPLICIT_OP("aten::avg_pool1d", (Tensor x, Shape kernel, Shape strides, Shape padding,
                                        Any ceilMode, Any countPadding)) {
  require(x.rank() >= 2 && kernel.size() == 1 && padding.size() == 1,
          "needs a row, and one of each size");
  Results rows = call("aten::avg_pool2d", {unsqueeze(x, x.rank() - 1),
                                           sizes({1, kernel[0]}),
                                           sizes({1, (strides.empty() ? kernel : strides)[0]}),
                                           sizes({0, padding[0]}),
                                           ceilMode,
                                           countPadding,
                                           {}});
  return squeeze(rows[0], {x.rank() - 1});
}

}  // namespace
}  // namespace lazuli::ops
