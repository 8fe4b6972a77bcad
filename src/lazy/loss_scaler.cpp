// The two ops of `torch.amp.GradScaler`, which write to several of their arguments.

#include <ATen/ops/where.h>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;

void checkAndUnscale(at::TensorList gradients, Tensor& foundInfinity, const Tensor& inverseScale) {
  countCompiled("lazy::_amp_foreach_non_finite_check_and_unscale");
  for (const Tensor& gradient : gradients) {
    foundInfinity.masked_fill_(gradient.isfinite().all().logical_not(), 1);
    gradient.mul_(inverseScale.reshape({}));
  }
}

Tensor& updateScale(Tensor& scale, Tensor& successes, const Tensor& foundInfinity, double growth,
                    double backoff, int64_t interval) {
  countCompiled("lazy::_amp_update_scale");
  const Tensor failed = foundInfinity.reshape({}).ne(0),
               isDue = successes.reshape({}).add(1).eq(interval);
  auto times = [&](double factor) { return scale.to(at::kDouble).mul(factor).to(at::kFloat); };
  const Tensor grown = times(growth);
  scale.copy_(at::where(failed, times(backoff),
                        at::where(isDue.logical_and(grown.isfinite()), grown, scale)));
  successes.add_(1).masked_fill_(failed.logical_or(isDue), 0);
  return scale;
}

}  // namespace

void registerLossScaler() {
  implementTyped("aten", "_amp_foreach_non_finite_check_and_unscale_", checkAndUnscale);
  implementTyped("aten", "_amp_update_scale_", updateScale);
}

}  // namespace lazuli::lazy
