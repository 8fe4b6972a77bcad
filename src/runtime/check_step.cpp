#include "runtime/steps.h"

namespace lazuli::runtime {

Step checkStep(View culprit, std::string message, int64_t origin, bool aboutIndex) {
  return [=](Binding& binding) -> Task {
    return [=, address = binding.address(culprit)](const Frame& frame) {
      int64_t value = *reinterpret_cast<const int64_t*>(address.in(frame));
      if (value == lowestInteger(DType::Int64)) return;
      std::string text = message;
      if (size_t at = text.find("{}"); at != std::string::npos)
        text.replace(at, 2, std::to_string(value));
      throw CheckError(text, origin, aboutIndex);
    };
  };
}

}  // namespace lazuli::runtime
