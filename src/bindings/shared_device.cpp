#include "bindings/shared_device.h"

#include <c10/core/impl/VirtualGuardImpl.h>

namespace lazuli::bindings {

std::optional<c10::DeviceType> sharedTypeOf(const Backend& backend) {
  std::string name(backend.sharedDeviceType());
  return name.empty() ? std::nullopt : std::optional(c10::Device(name).type());
}

std::optional<c10::Device> sharedDeviceFor(const Backend& backend,
                                           c10::ArrayRef<at::Tensor> arguments,
                                           c10::Device wanted) {
  std::optional<c10::DeviceType> type = sharedTypeOf(backend);
  for (const at::Tensor& argument : arguments)
    if (argument.defined() && argument.device().type() == type) return argument.device();
  return wanted.type() == type ? std::optional(wanted) : std::nullopt;
}

bool isAlignedForSharing(const void* address) {
  constexpr uintptr_t kAlignment = 64;
  return reinterpret_cast<uintptr_t>(address) % kAlignment == 0;
}

void finishPyTorchsWork(c10::Device device) {
  if (!device.is_cpu()) c10::impl::VirtualGuardImpl(device.type()).getStream(device).synchronize();
}

}  // namespace lazuli::bindings
