#include "engine/engine.h"

namespace lazuli {

std::atomic<GraphCache*> currentEngine;
constinit thread_local int currentOrdinal = 0;

void requireOrdinal(int ordinal) {
  int count = engine()->deviceCount();
  if (ordinal < 0 || ordinal >= count)
    fail("there is no device lazy:{}; the backend has {}", ordinal,
         count == 1 ? "only lazy:0" : std::format("lazy:0 to lazy:{}", count - 1));
}

}  // namespace lazuli
