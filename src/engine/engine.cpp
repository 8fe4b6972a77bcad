#include "engine/engine.h"

namespace lazuli {

void requireOrdinal(int ordinal) {
  int count = engine()->deviceCount();
  if (ordinal < 0 || ordinal >= count)
    fail("there is no device lazy:{}; the backend has {}", ordinal,
         count == 1 ? "only lazy:0" : std::format("lazy:0 to lazy:{}", count - 1));
}

}  // namespace lazuli
