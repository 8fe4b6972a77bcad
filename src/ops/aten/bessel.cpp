// Bessel's functions and Airy's. Each is one series near zero, and one in `1 / x` for what remains
// once its growth or its waves are taken out.

#include <cmath>
#include <complex>

#include "ops/builder/series.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

constexpr Exact kExactPi = std::numbers::pi_v<Exact>;
constexpr double kFar = 8, kFarForDecay = 2;
/// From here on, Hankel's expansion is exact.
constexpr Exact kAsymptotic = 30;

std::complex<Exact> hankel(Exact order, std::complex<Exact> z) {
  std::complex<Exact> total = 1;
  for (int k = 30; k > 0; --k)
    total = 1.L + total * z * ((4 * order * order - (2 * k - 1) * (2 * k - 1)) / (8 * k));
  return total;
}

/// The order is given in thirds.
template <int kThirds>
struct Bessel {
  static constexpr Exact kOrder = kThirds / 3.L, kPhase = (kOrder / 2 + 0.25L) * kExactPi;

  static Tensor timesPower(const Tensor& value, const Tensor& x) {
    return kThirds ? value * x : value;
  }

  /// J and Y, far from zero.
  static std::pair<Tensor, Tensor> waves(const Tensor& x) {
    auto amplitude = [](Exact u) {
      Exact at = 1 / u;
      if (at > kAsymptotic)
        return hankel(kOrder, {0, u}) * std::polar(std::sqrt(2 / kExactPi), -kPhase);
      return std::complex(std::cyl_bessel_j(kOrder, at), std::cyl_neumann(kOrder, at)) *
             std::polar(std::sqrt(at), -at);
    };
    static const Series kReal(0, 1 / kFar, [&](Exact u) { return amplitude(u).real(); }),
        kImaginary(0, 1 / kFar, [&](Exact u) { return amplitude(u).imag(); });
    Tensor real = kReal(1 / x) / sqrt(x), imaginary = kImaginary(1 / x) / sqrt(x);
    return {real * cos(x) - imaginary * sin(x), real * sin(x) + imaginary * cos(x)};
  }

  static Tensor j(const Tensor& x) {
    static const Series kNear(
        0, kFar, [](Exact at) { return std::cyl_bessel_j(kOrder, at) / std::pow(at, kOrder); });
    Tensor far = waves(abs(x)).first;
    return where(abs(x) < kFar, timesPower(kNear(abs(x)), x), timesPower(far, sign(x)));
  }

  static Tensor y(const Tensor& x) {
    static const Series kRegular(0, kFar, [](Exact at) {
      return std::cyl_neumann(kOrder, at) +
             (kOrder / at - std::log(at) * std::cyl_bessel_j(kOrder, at)) * 2 / kExactPi;
    });
    Tensor singular = kThirds ? log(x) * j(x) - 1 / x : log(x) * j(x);
    return where(x == 0, -kInfinity,
                 where(x < kFar, kRegular(x) + singular * (2 / kPi), waves(x).second));
  }

  /// `I(x) / exp(abs(x))`.
  static Tensor scaledI(const Tensor& x) {
    auto scaled = [](Exact at) {
      return at > kAsymptotic ? hankel(kOrder, -1 / at).real() / std::sqrt(2 * kExactPi * at)
                              : std::cyl_bessel_i(kOrder, at) * std::exp(-at);
    };
    static const Series kNear(0, kFar,
                              [&](Exact at) {
                                return scaled(at) * std::pow(1 + at, kOrder + 0.5L) /
                                       std::pow(at, kOrder);
                              }),
        kBeyond(0, 1 / kFar, [&](Exact u) { return scaled(1 / u) / std::sqrt(u); });
    Tensor a = abs(x);
    return where(a < kFar, timesPower(kNear(a) / sqrt(1 + a), x / (1 + a)),
                 timesPower(kBeyond(1 / a) / sqrt(a), sign(x)));
  }

  static Tensor i(const Tensor& x) { return scaledI(x) * exp(abs(x)); }

  /// `K(x) * exp(x)`, far from zero.
  static Tensor decay(const Tensor& x) {
    static const Series kBeyond(0, 1 / kFarForDecay, [](Exact u) {
      return 1 / u > kAsymptotic
                 ? hankel(kOrder, u).real() * std::sqrt(kExactPi / 2)
                 : std::cyl_bessel_k(kOrder, 1 / u) * std::exp(1 / u) / std::sqrt(u);
    });
    return kBeyond(1 / x) / sqrt(x);
  }

  static Tensor k(const Tensor& x, bool isScaled) {
    static const Series kRegular(0, kFarForDecay, [](Exact at) {
      Exact singular = std::log(at) * std::cyl_bessel_i(kOrder, at);
      return std::cyl_bessel_k(kOrder, at) - (kThirds ? singular + 1 / at : -singular);
    });
    Tensor near = kRegular(x) + (kThirds ? log(x) * i(x) + 1 / x : -log(x) * i(x));
    return where(x == 0, kInfinity,
                 where(x < kFarForDecay, isScaled ? near * exp(x) : near,
                       isScaled ? decay(x) : decay(x) * exp(-x)));
  }
};

using Zeroth = Bessel<0>;
using First = Bessel<3>;

Exact airyNearZero(Exact x) {
  Exact even = 1 / (std::cbrt(9.L) * std::tgamma(2 / 3.L)),
        odd = -x / (std::cbrt(3.L) * std::tgamma(1 / 3.L)), total = 0;
  for (int n = 3; n < 150; n += 3) {
    total += even + odd;
    even *= x * x * x / (n * (n - 1));
    odd *= x * x * x / (n * (n + 1));
  }
  return total;
}

}  // namespace

LAZULI_POINTWISE_FLOAT("aten::special_bessel_j0", (Tensor x)) { return Zeroth::j(x); }
LAZULI_POINTWISE_FLOAT("aten::special_bessel_j1", (Tensor x)) { return First::j(x); }
LAZULI_POINTWISE_FLOAT("aten::special_bessel_y0", (Tensor x)) { return Zeroth::y(x); }
LAZULI_POINTWISE_FLOAT("aten::special_bessel_y1", (Tensor x)) { return First::y(x); }
LAZULI_POINTWISE_FLOAT("aten::i0 aten::special_modified_bessel_i0", (Tensor x)) {
  return Zeroth::i(x);
}
LAZULI_POINTWISE_FLOAT("aten::special_i1 aten::special_modified_bessel_i1", (Tensor x)) {
  return First::i(x);
}
LAZULI_POINTWISE_FLOAT("aten::special_i0e", (Tensor x)) { return Zeroth::scaledI(x); }
LAZULI_POINTWISE_FLOAT("aten::special_i1e", (Tensor x)) { return First::scaledI(x); }
LAZULI_POINTWISE_FLOAT("aten::special_modified_bessel_k0", (Tensor x)) {
  return Zeroth::k(x, false);
}
LAZULI_POINTWISE_FLOAT("aten::special_modified_bessel_k1", (Tensor x)) {
  return First::k(x, false);
}
LAZULI_POINTWISE_FLOAT("aten::special_scaled_modified_bessel_k0", (Tensor x)) {
  return Zeroth::k(x, true);
}
LAZULI_POINTWISE_FLOAT("aten::special_scaled_modified_bessel_k1", (Tensor x)) {
  return First::k(x, true);
}

LAZULI_POINTWISE_FLOAT("aten::special_spherical_bessel_j0", (Tensor x)) {
  return where(x == 0, 1, where(isInfinite(x), 0, sin(x) / x));
}

LAZULI_POINTWISE_FLOAT("aten::special_airy_ai", (Tensor x)) {
  constexpr double kLow = -5.25, kHigh = 2.1;
  static const Series kNear(kLow, kHigh, airyNearZero);
  Tensor root = sqrt(abs(x)), z = 2 * abs(x) * root / 3;
  auto [j, y] = Bessel<1>::waves(z);
  return where(x < kLow, root / 2 * (j - y / std::numbers::sqrt3),
               where(x > kHigh, root * Bessel<1>::decay(z) * exp(-z) / (kPi * std::numbers::sqrt3),
                     kNear(x)));
}

}  // namespace lazuli::ops
