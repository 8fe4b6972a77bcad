// `native_batch_norm` updates the running statistics without its schema saying so.

#include <ATen/core/LegacyTypeDispatch.h>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

OperatorHandle find(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "");
}

void batchNorm(const OperatorHandle& op, Stack* stack) {
  constexpr size_t kArguments = 8, kMean = 3, kVariance = 4, kTraining = 5;
  auto statistic = [&](size_t i) {
    return torch::jit::peek(*stack, i, kArguments).toOptional<at::Tensor>().value_or(at::Tensor());
  };
  at::Tensor mean = statistic(kMean), variance = statistic(kVariance);
  if (!torch::jit::peek(*stack, kTraining, kArguments).toBool() || !mean.defined() ||
      !variance.defined()) {
    static const RecordedOp pure(find("aten::native_batch_norm"),
                                 *ops::findOp("aten::native_batch_norm"), false);
    return pure(op, stack);
  }
  static const OperatorHandle functional = find("aten::_native_batch_norm_legit_functional");
  functional.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::Lazy), stack);
  // As in eager, these writes leave the version counters alone: backward has saved both tensors.
  at::AutoDispatchBelowADInplaceOrView belowVersions;
  variance.copy_(torch::jit::pop(*stack).toTensor());
  mean.copy_(torch::jit::pop(*stack).toTensor());
  countCompiled("lazy::native_batch_norm");
}

}  // namespace

void registerBatchNorm() {
  for (const char* name : {"native_batch_norm", "_native_batch_norm_legit"})
    library("aten", c10::DispatchKey::Lazy)
        .impl(name, torch::CppFunction::makeFromBoxedFunction<batchNorm>());
}

}  // namespace lazuli::lazy
