#include "runtime/steps.h"
#include "support/check_message.h"

namespace lazuli::runtime {

Step checkStep(View culprit, std::string message, int64_t origin, bool aboutIndex) {
  return [=](Binding& binding) -> Task {
    return [=, address = binding.address(culprit)](const Frame& frame) {
      int64_t value = *reinterpret_cast<const int64_t*>(address.in(frame));
      if (value == lowestInteger(DType::Int64)) return;
      throw CheckError(withCulprit(message, std::to_string(value)), origin, aboutIndex);
    };
  };
}

}  // namespace lazuli::runtime
