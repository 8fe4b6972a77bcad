#include "lazy/placement.h"

namespace lazuli::lazy {
namespace {

void agreeOnDevice(const c10::IValue& value, std::optional<c10::Device>& device,
                   const c10::OperatorHandle& op) {
  if (value.isList())
    for (const c10::IValue& element : value.toListRef()) agreeOnDevice(element, device, op);
  if (!value.isTensor() || !value.toTensor().is_lazy()) return;
  c10::Device found = value.toTensor().device();
  TORCH_CHECK(!device || *device == found, op.schema().name(),
              ": expected all tensors to be on the same device, but found ", *device, " and ",
              found);
  device = found;
}

std::optional<c10::Device> deviceFor(const c10::OperatorHandle& op,
                                     const torch::jit::Stack& stack) {
  std::optional<c10::Device> given, shared;
  for (const c10::IValue& argument : torch::jit::last(stack, op.schema().arguments().size())) {
    if (argument.isDevice() && argument.toDevice().is_lazy()) given = argument.toDevice();
    agreeOnDevice(argument, shared, op);
  }
  return given ? given : shared;
}

}  // namespace

int ordinalOf(std::optional<c10::Device> device) {
  int ordinal = device && device->is_lazy() && device->has_index() ? uint8_t(device->index())
                                                                   : currentOrdinal;
  // Not as an `Error`, which would be taken for a reason to fall back.
  try {
    requireOrdinal(ordinal);
  } catch (const Error& error) {
    TORCH_CHECK(false, error.what());
  }
  return ordinal;
}

OnDevice::OnDevice(const c10::OperatorHandle& op, const torch::jit::Stack& stack)
    : OnDevice(deviceFor(op, stack)) {}

}  // namespace lazuli::lazy
