#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

Task bindQuantizedGemm(const QuantizedContraction& step, Binder& binder);
/// Null unless it suits the convolution.
Task bindQuantizedWinograd(const QuantizedContraction& step, Binder& binder);
Task bindQuantizedDepthwise(const QuantizedContraction& step, Binder& binder);

}  // namespace lazuli::runtime
