// On which of the backend's devices an op runs.

#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "engine/engine.h"

namespace lazuli::lazy {

inline c10::Device currentDevice() { return {c10::kLazy, c10::DeviceIndex(currentOrdinal)}; }

/// The current one for a device that is not lazy or has no index. Raises if the backend lacks it.
int ordinalOf(std::optional<c10::Device> device);

/// While it lives, this thread's new tensors go on one device.
class OnDevice {
 public:
  explicit OnDevice(std::optional<c10::Device> device) : OnDevice(ordinalOf(device)) {}
  /// The device that the op is given, or else the one that its lazy tensors must share.
  OnDevice(const c10::OperatorHandle& op, const torch::jit::Stack& stack);
  ~OnDevice() { currentOrdinal = before_; }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;

 private:
  explicit OnDevice(int ordinal) : before_(std::exchange(currentOrdinal, ordinal)) {}

  int before_;
};

}  // namespace lazuli::lazy
