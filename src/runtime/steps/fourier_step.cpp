// Eigen's FFT, for each row. That takes quadratic time for a large prime factor, so such lengths
// become a convolution by Bluestein's method.

#include <bit>
#include <numbers>
#include <unsupported/Eigen/FFT>

#include "runtime/steps/bind.h"
#include "runtime/steps/typed_step.h"

namespace lazuli::runtime {
namespace {

bool hasLargeFactor(int64_t length) {
  constexpr int64_t kLargestFactor = 31;
  for (int64_t factor = 2; factor <= kLargestFactor; ++factor)
    while (length % factor == 0) length /= factor;
  return length > 1;
}

/// It changes as it works, so each thread needs a copy. That allocates nothing more.
template <typename T>
class RowTransform {
 public:
  using Complex = std::complex<T>;

  RowTransform(Fourier::Kind kind, int64_t length) : kind_(kind), length_(length) {
    fft_.SetFlag(Eigen::FFT<T>::Unscaled | Eigen::FFT<T>::HalfSpectrum);
    // Eigen has no transform of one element.
    if (length == 1 || hasLargeFactor(length)) prepareChirp();
    std::vector<T> zeros(2 * length), unused(2 * length);
    (*this)(zeros.data(), unused.data());
  }

  void operator()(const T* from, T* to) {
    const auto* pairs = reinterpret_cast<const Complex*>(from);
    auto* results = reinterpret_cast<Complex*>(to);
    if (!chirp_.empty()) return convolve(from, to);
    switch (kind_) {
      case Fourier::Forward: return fft_.fwd(results, pairs, length_);
      case Fourier::Inverse: return fft_.inv(results, pairs, length_);
      case Fourier::FromReal: return fft_.fwd(results, from, length_);
      case Fourier::ToReal: return fft_.inv(to, pairs, length_);
    }
  }

 private:
  void prepareChirp() {
    const double sign = kind_ == Fourier::Forward || kind_ == Fourier::FromReal ? -1 : 1;
    const auto padded = int64_t(std::bit_ceil(uint64_t(2 * length_)));
    for (std::vector<Complex>* each : {&filter_, &signal_, &spectrum_}) each->resize(padded);
    for (int64_t i = 0; i < length_; ++i) {
      double turn = double(i * i % (2 * length_)) / double(length_);
      chirp_.emplace_back(std::polar(1.0, sign * std::numbers::pi * turn));
      signal_[i] = signal_[(padded - i) % padded] = std::conj(chirp_.back()) / T(padded);
    }
    fft_.fwd(filter_.data(), signal_.data(), padded);
  }

  Complex element(const T* from, int64_t i) const {
    const auto* pairs = reinterpret_cast<const Complex*>(from);
    if (kind_ == Fourier::FromReal) return from[i];
    if (kind_ != Fourier::ToReal) return pairs[i];
    if (i == 0 || 2 * i == length_) return pairs[i].real();
    return 2 * i < length_ ? pairs[i] : std::conj(pairs[length_ - i]);
  }

  void convolve(const T* from, T* to) {
    std::ranges::fill(signal_, 0);
    for (int64_t i = 0; i < length_; ++i) signal_[i] = element(from, i) * chirp_[i];
    fft_.fwd(spectrum_.data(), signal_.data(), std::ssize(signal_));
    std::ranges::transform(spectrum_, filter_, spectrum_.begin(), std::multiplies());
    fft_.inv(signal_.data(), spectrum_.data(), std::ssize(signal_));
    for (int64_t i = 0; i < (kind_ == Fourier::FromReal ? length_ / 2 + 1 : length_); ++i) {
      if (kind_ == Fourier::ToReal)
        to[i] = (signal_[i] * chirp_[i]).real();
      else
        reinterpret_cast<Complex*>(to)[i] = signal_[i] * chirp_[i];
    }
  }

  Fourier::Kind kind_;
  int64_t length_;
  Eigen::FFT<T> fft_;
  std::vector<Complex> chirp_, filter_, signal_, spectrum_;
};

}  // namespace

Task bindStep(const Fourier& step, Binder& binder) {
  constexpr int64_t kLongest = int64_t(1) << 27, kWorkPerElement = 32;
  const Ints from = binder.evaluate(step.input.shape), to = binder.evaluate(step.result.shape);
  const int64_t rows = from[0], length = (step.kind == Fourier::ToReal ? to : from)[1];
  require(length > 0 && length <= kLongest, "a Fourier transform takes 1 to {} elements, not {}",
          kLongest, length);
  auto rowLength = [](const Ints& shape) { return shape[1] * (shape.size() == 3 ? 2 : 1); };
  const int threads =
      binder.useThreads(threadsFor(binder.machine, rows, rows * length * kWorkPerElement));
  return forFloat(step.input.dtype, [&]<typename T>(T) {
    return [=, machine = binder.machine, prototype = RowTransform<T>(step.kind, length),
            input = binder.address(step.input), result = binder.address(step.result),
            reads = rowLength(from), writes = rowLength(to)](const Frame& frame) {
      std::vector<RowTransform<T>> transforms(threads, prototype);
      parallelFor(machine, threads, rows, [&](int thread, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row)
          transforms[thread](elementsAt<T>(input, frame) + row * reads,
                             elementsAt<T>(result, frame) + row * writes);
      });
    };
  });
}

}  // namespace lazuli::runtime
