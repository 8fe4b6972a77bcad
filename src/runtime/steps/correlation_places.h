#pragma once

#include "runtime/conv/correlation.h"

namespace lazuli::runtime {

struct CorrelationViews {
  /// The gradient for the input reads the output's, and so has the two exchanged.
  static CorrelationViews of(const Convolution& conv) {
    const bool isForward = conv.direction == Convolution::Forward;
    return {isForward ? conv.input : conv.output, conv.filter, isForward ? conv.output : conv.input,
            conv.bias, conv.epilogue};
  }

  const View &input, &filter, &output;
  const std::optional<View>& bias;
  const std::optional<Epilogue>& epilogue;
};

/// Finds the operands of a correlation in a run.
class CorrelationPlaces {
 public:
  /// `result` has the sizes of what is written.
  CorrelationPlaces(const CorrelationViews& views, Binder& binder, const Images& result)
      : input_(binder.address(views.input)),
        output_(binder.address(views.output)),
        filter_(binder.address(views.filter)),
        bias_(binder.address(views.bias)),
        finish_(views.epilogue, binder, result.pixels()) {}

  Correlation::Operands in(const Frame& frame) const {
    return {elementsAt<float>(input_, frame), elementsAt<float>(filter_, frame),
            elementsAt<float>(output_, frame), bias_ ? elementsAt<float>(*bias_, frame) : nullptr,
            finish_.in(frame)};
  }
  float* borrowedFilter(const Frame& frame) const {
    return reinterpret_cast<float*>(filter_.plainIn(frame));
  }

 private:
  Address input_, output_, filter_;
  std::optional<Address> bias_;
  BoundEpilogue finish_;
};

}  // namespace lazuli::runtime
