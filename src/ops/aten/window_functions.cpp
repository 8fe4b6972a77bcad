// The windows of signal processing.

#include "ops/builder/trigonometry.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// `shape` takes positions from 0 to 1. A periodic window lacks the last of them.
Tensor windowOf(Size length, bool isPeriodic, optional<DType> dtype,
                const std::function<Tensor(const Tensor& position)>& shape) {
  const DType type = dtype.value_or(DType::Float32);
  require(isFloat(type) && length >= 0, "cannot make a window of {} values of {}", length, type);
  Tensor steps = literal(isPeriodic ? length : length - 1, widened(type));
  Tensor values = shape(iota(length).to(widened(type)) / maximum(steps, 1));
  return where(literal(length, DType::Int64) == 1, 1, values).to(type);
}

Tensor raisedCosine(Size length, bool isPeriodic, double alpha, double beta,
                    optional<DType> dtype) {
  return windowOf(length, isPeriodic, dtype,
                  [&](const Tensor& x) { return alpha - beta * cos(x * (2 * kPi)); });
}

Tensor blackmanWindow(Size length, bool isPeriodic, optional<DType> dtype) {
  return windowOf(length, isPeriodic, dtype, [](const Tensor& x) {
    return 0.42 - 0.5 * cos(x * (2 * kPi)) + 0.08 * cos(x * (4 * kPi));
  });
}

Tensor bartlettWindow(Size length, bool isPeriodic, optional<DType> dtype) {
  return windowOf(length, isPeriodic, dtype, [](const Tensor& x) { return 1 - abs(2 * x - 1); });
}

Tensor kaiserWindow(Size length, bool isPeriodic, double beta, optional<DType> dtype) {
  return windowOf(length, isPeriodic, dtype, [&](const Tensor& x) {
    auto bessel = [](const Tensor& y) { return call("aten::i0", {y})[0]; };
    return bessel(beta * sqrt(abs(1 - square(2 * x - 1)))) / bessel(full({}, beta, x.dtype));
  });
}

constexpr double kHammingAlpha = 0.54, kHammingBeta = 0.46, kKaiserBeta = 12;

}  // namespace

LAZULI_OP("aten::hann_window", (Size length, LAZULI_OPTIONS)) {
  return raisedCosine(length, true, 0.5, 0.5, dtype);
}
LAZULI_OP("aten::hann_window.periodic", (Size length, bool isPeriodic, LAZULI_OPTIONS)) {
  return raisedCosine(length, isPeriodic, 0.5, 0.5, dtype);
}

LAZULI_OP("aten::hamming_window", (Size length, LAZULI_OPTIONS)) {
  return raisedCosine(length, true, kHammingAlpha, kHammingBeta, dtype);
}
LAZULI_OP("aten::hamming_window.periodic", (Size length, bool isPeriodic, LAZULI_OPTIONS)) {
  return raisedCosine(length, isPeriodic, kHammingAlpha, kHammingBeta, dtype);
}
LAZULI_OP("aten::hamming_window.periodic_alpha",
          (Size length, bool isPeriodic, double alpha, LAZULI_OPTIONS)) {
  return raisedCosine(length, isPeriodic, alpha, kHammingBeta, dtype);
}
LAZULI_OP("aten::hamming_window.periodic_alpha_beta",
          (Size length, bool isPeriodic, double alpha, double beta, LAZULI_OPTIONS)) {
  return raisedCosine(length, isPeriodic, alpha, beta, dtype);
}

LAZULI_OP("aten::blackman_window", (Size length, LAZULI_OPTIONS)) {
  return blackmanWindow(length, true, dtype);
}
LAZULI_OP("aten::blackman_window.periodic", (Size length, bool isPeriodic, LAZULI_OPTIONS)) {
  return blackmanWindow(length, isPeriodic, dtype);
}

LAZULI_OP("aten::bartlett_window", (Size length, LAZULI_OPTIONS)) {
  return bartlettWindow(length, true, dtype);
}
LAZULI_OP("aten::bartlett_window.periodic", (Size length, bool isPeriodic, LAZULI_OPTIONS)) {
  return bartlettWindow(length, isPeriodic, dtype);
}

LAZULI_OP("aten::kaiser_window", (Size length, LAZULI_OPTIONS)) {
  return kaiserWindow(length, true, kKaiserBeta, dtype);
}
LAZULI_OP("aten::kaiser_window.periodic", (Size length, bool isPeriodic, LAZULI_OPTIONS)) {
  return kaiserWindow(length, isPeriodic, kKaiserBeta, dtype);
}
LAZULI_OP("aten::kaiser_window.beta", (Size length, bool isPeriodic, double beta, LAZULI_OPTIONS)) {
  return kaiserWindow(length, isPeriodic, beta, dtype);
}

}  // namespace lazuli::ops
