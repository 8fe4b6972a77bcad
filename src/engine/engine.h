// What the lazy device and `torch.compile` share.
#pragma once

#include <atomic>

#include "engine/graph_cache.h"

namespace lazuli {

/// The current backend and its compiled graphs. None is ever freed, since its buffers may live on.
extern std::atomic<GraphCache*> currentEngine;
inline GraphCache* engine() { return currentEngine; }

/// The device that this thread means by `"lazy"`, and on which its `torch.compile` graphs run.
extern constinit thread_local int currentOrdinal;

/// Throws `Error` unless the current backend has this device.
void requireOrdinal(int ordinal);

}  // namespace lazuli
