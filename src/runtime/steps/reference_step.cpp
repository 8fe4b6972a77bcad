// Matmuls and convolutions as their definitions state them: on one thread, with sums in double.

#include <numeric>

#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

/// A view of float32, for known sizes.
struct StridedFloats {
  StridedFloats(const View& view, Binder& binder)
      : start(binder.address(view)),
        shape(binder.evaluate(view.shape)),
        strides(binder.evaluate(view.strides)) {}

  /// Missing dimensions are at 0.
  int64_t offsetOf(const Ints& position) const {
    return std::inner_product(position.begin(), position.end(), strides.begin(), int64_t(0));
  }
  int64_t count() const { return numel(toShape(shape)).example(); }

  Address start;
  Ints shape, strides;
};

void forEachPosition(const Ints& shape, const auto& visit) {
  if (std::ranges::count(shape, 0)) return;
  for (Ints position(shape.size());;) {
    visit(position);
    auto dim = std::ssize(shape) - 1;
    for (; dim >= 0 && ++position[dim] == shape[dim]; --dim) position[dim] = 0;
    if (dim < 0) return;
  }
}

Task bindReference(const Matmul& matmul, Binder& binder) {
  StridedFloats lhs(matmul.lhs, binder), rhs(matmul.rhs, binder), result(matmul.result, binder);
  const int64_t depth = lhs.shape.back(), columns = result.shape.back();
  binder.cost = {"reference", 2 * result.count() * depth};
  return [=](const Frame& frame) {
    forEachPosition({result.shape.begin(), result.shape.end() - 1}, [&](const Ints& row) {
      const float *left = elementsAt<float>(lhs.start, frame) + lhs.offsetOf(row),
                  *right = elementsAt<float>(rhs.start, frame) +
                           rhs.offsetOf({row.begin(), row.end() - 1});
      float* to = elementsAt<float>(result.start, frame) + result.offsetOf(row);
      for (int64_t column = 0; column < columns; ++column) {
        double sum = 0;
        for (int64_t i = 0; i < depth; ++i)
          sum += double(left[i * lhs.strides.back()]) *
                 right[i * rhs.strides.end()[-2] + column * rhs.strides.back()];
        to[column * result.strides.back()] = float(sum);
      }
    });
  };
}

/// All three directions sum over the same triples of an input, a weight and an output.
class ReferenceConvolution {
 public:
  ReferenceConvolution(const Convolution& conv, Binder& binder)
      : conv_(conv),
        input_(conv.input, binder),
        filter_(conv.filter, binder),
        output_(conv.output, binder) {
    binder.cost = {"reference", 2 * output_.count() * filter_.count() / filter_.shape[0]};
    binder.needScratch(written().count() * sizeof(double));
  }

  void operator()(const Frame& frame) const {
    const float *x = elementsAt<float>(input_.start, frame),
                *w = elementsAt<float>(filter_.start, frame),
                *y = elementsAt<float>(output_.start, frame);
    // What is written is dense, so its offsets number its elements.
    std::span sums(reinterpret_cast<double*>(frame.scratch), written().count());
    std::ranges::fill(sums, 0);
    if (conv_.direction == Convolution::Forward)
      forEachTriple([&](int64_t i, int64_t f, int64_t o) { sums[o] += double(x[i]) * w[f]; });
    else if (conv_.direction == Convolution::GradInput)
      forEachTriple([&](int64_t i, int64_t f, int64_t o) { sums[i] += double(y[o]) * w[f]; });
    else
      forEachTriple([&](int64_t i, int64_t f, int64_t o) { sums[f] += double(y[o]) * x[i]; });
    std::ranges::transform(sums, elementsAt<float>(written().start, frame),
                           [](double sum) { return float(sum); });
  }

 private:
  /// Stands for a position in the padding, which holds zero.
  static constexpr int64_t kOutside = -1;

  const StridedFloats& written() const {
    if (conv_.direction == Convolution::Forward) return output_;
    return conv_.direction == Convolution::GradInput ? input_ : filter_;
  }

  int64_t inputOffset(const Ints& pixel, const Ints& tap) const {
    int64_t offset = pixel[0] * input_.strides[0];
    for (size_t dim = 2; dim < pixel.size(); ++dim) {
      int64_t at = pixel[dim] * conv_.strides[dim - 2] + tap[dim] * conv_.dilations[dim - 2] -
                   conv_.padding[dim - 2];
      if (at < 0 || at >= input_.shape[dim]) return kOutside;
      offset += at * input_.strides[dim];
    }
    return offset;
  }

  void forEachTriple(const auto& visit) const {
    const int64_t outputs = filter_.shape[0], inputs = filter_.shape[1],
                  outputsInGroup = outputs / conv_.groups;
    Ints pixels = output_.shape, taps = filter_.shape;
    pixels[1] = taps[0] = taps[1] = 1;
    forEachPosition(pixels, [&](const Ints& pixel) {
      forEachPosition(taps, [&](const Ints& tap) {
        const int64_t x = inputOffset(pixel, tap), w = filter_.offsetOf(tap),
                      y = output_.offsetOf(pixel);
        for (int64_t output = 0; x != kOutside && output < outputs; ++output)
          for (int64_t i = 0, first = output / outputsInGroup * inputs; i < inputs; ++i)
            visit(x + (first + i) * input_.strides[1],
                  w + output * filter_.strides[0] + i * filter_.strides[1],
                  y + output * output_.strides[1]);
      });
    });
  }

  Convolution conv_;
  StridedFloats input_, filter_, output_;
};

Task bindReference(const Convolution& conv, Binder& binder) {
  return ReferenceConvolution(conv, binder);
}

}  // namespace

Task bindStep(const ReferenceContraction& step, Binder& binder) {
  return std::visit([&](const auto& each) { return bindReference(each, binder); },
                    step.contraction);
}

}  // namespace lazuli::runtime
