#include "runtime/quantized/steps.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {

Task bindStep(const QuantizedContraction& step, Binder& binder) {
  return step.isDepthwise ? bindQuantizedDepthwise(step, binder) : bindQuantizedGemm(step, binder);
}

}  // namespace lazuli::runtime
