// `native_batch_norm` updates the running statistics without its schema saying so.

#include <ATen/core/LegacyTypeDispatch.h>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

constexpr size_t kArguments = 8;

void batchNorm(const OperatorHandle& op, Stack* stack) {
  constexpr size_t kMean = 3, kVariance = 4, kTraining = 5;
  auto statistic = [&](size_t i) {
    return torch::jit::peek(*stack, i, kArguments).toOptional<at::Tensor>().value_or(at::Tensor());
  };
  at::Tensor mean = statistic(kMean), variance = statistic(kVariance);
  if (!torch::jit::peek(*stack, kTraining, kArguments).toBool() || !mean.defined() ||
      !variance.defined()) {
    static const RecordedOp pure(findSchema("aten::native_batch_norm").value(),
                                 *ops::findOp("aten::native_batch_norm"), false);
    return pure(op, stack);
  }
  static const OperatorHandle functional =
      findSchema("aten::_native_batch_norm_legit_functional").value();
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
    implementByHand("aten", name, kArguments,
                    c10::KernelFunction::makeFromBoxedFunction<batchNorm>());
}

}  // namespace lazuli::lazy
