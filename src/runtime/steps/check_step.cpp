#include "runtime/steps/bind.h"
#include "support/check_message.h"

namespace lazuli::runtime {

Task bindStep(const Check& step, Binder& binder) {
  return [step, address = binder.address(step.culprit)](const Frame& frame) {
    int64_t value = *elementsAt<const int64_t>(address, frame);
    if (value == lowestInteger(DType::Int64)) return;
    throw CheckError(withCulprit(step.message, std::to_string(value)), step.origin,
                     step.aboutIndex);
  };
}

}  // namespace lazuli::runtime
