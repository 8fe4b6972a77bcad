#pragma once

#include <cstdint>

namespace lazuli::ops {

/// How often this thread has called `check`. While shapes are only inferred, nothing else shows
/// that an op can fail a run.
int64_t checksMade();

}  // namespace lazuli::ops
