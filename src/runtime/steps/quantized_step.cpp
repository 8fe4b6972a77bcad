#include "runtime/quantized/steps.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {

Task bindStep(const QuantizedContraction& step, Binder& binder) {
  if (step.isDepthwise) return bindQuantizedDepthwise(step, binder);
  if (Task task = bindQuantizedWinograd(step, binder)) return task;
  return bindQuantizedGemm(step, binder);
}

}  // namespace lazuli::runtime
