#pragma once

#include <mlir/IR/Value.h>

#include <optional>
#include <vector>

namespace lazuli::targets {

/// Known numbers that broadcast against a tensor: one for all, or one for each channel.
struct ChannelNumbers {
  ChannelNumbers(double number = 0) : values{number} {}

  /// If the value is such a broadcast, of constants and embedded weights.
  static std::optional<ChannelNumbers> of(mlir::Value value);

  bool isSingle() const { return values.size() == 1; }
  double operator[](size_t channel) const { return values[isSingle() ? 0 : channel]; }
  /// Empty if the two have their channels in different dimensions.
  std::optional<ChannelNumbers> combined(const ChannelNumbers& other,
                                         double (*combine)(double, double)) const;
  std::optional<ChannelNumbers> plus(const ChannelNumbers& other) const;
  std::optional<ChannelNumbers> times(const ChannelNumbers& other) const;

  std::vector<double> values;
  int64_t dimsAfter = 0;  ///< How many dimensions follow the channels'.
};

}  // namespace lazuli::targets
