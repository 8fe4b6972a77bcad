// torchao writes its ops in Python, as some forty of PyTorch's for each layer. Recording each as
// one saves most of the time that tracing a quantized model takes.

#include <ATen/core/LegacyTypeDispatch.h>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

bool isKnownRelease() {
  // Not in a static's initialiser, whose lock would be held while Python's is awaited.
  static std::atomic<int> answer = -1;
  if (answer < 0) answer = meetTorchao && meetTorchao();
  return answer;
}

bool needsGradient(const c10::IValue& argument) {
  return argument.isTensor() && argument.toTensor().defined() &&
         ((c10::GradMode::is_enabled() && argument.toTensor().requires_grad()) ||
          argument.toTensor()._fw_grad(0).defined());
}

/// Whatever our definition does not take, torchao's own code does. Its parts are recorded as usual.
void recordOrTakeApart(const OperatorHandle& op, Stack* stack) {
  if (isKnownRelease() &&
      std::ranges::none_of(torch::jit::last(*stack, op.schema().arguments().size()),
                           needsGradient)) {
    thread_local std::map<const ops::OpDefinition*, RecordedOp> kernels;
    const ops::OpDefinition* definition = ops::findOp(op.schema().name());
    at::AutoDispatchBelowADInplaceOrView belowAutograd;
    if (!kernels.try_emplace(definition, op, *definition, false)
             .first->second.tryToRecord(op, stack))
      return;
  }
  op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
}

}  // namespace

void registerTorchao() {
  for (const char* name : {"choose_qparams_affine", "quantize_affine", "dequantize_affine"})
    for (c10::DispatchKey key : {c10::DispatchKey::AutogradLazy, c10::DispatchKey::Lazy})
      library("torchao", key)
          .impl(name, torch::CppFunction::makeFromBoxedFunction<recordOrTakeApart>());
}

}  // namespace lazuli::lazy
