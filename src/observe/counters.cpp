#include "observe/counters.h"

namespace lazuli {

void (*counterSink)(const std::string& name, int64_t amount) = nullptr;

}  // namespace lazuli
