// What the lazy device and `torch.compile` share.
#pragma once

#include <atomic>
#include <mutex>

#include "backend/graph_cache.h"

namespace lazuli {

/// Guards the lazy device's pending graph and storages, the graph caches and their backends.
/// Python frees tensors while it holds its own lock. So whoever holds this one must not wait for
/// Python's, unless `waitForGraphLock` lets go of that.
[[nodiscard]] std::unique_lock<std::recursive_mutex> graphLock();

/// Locks the mutex, which another thread holds.
inline std::atomic<void (*)(std::recursive_mutex&)> waitForGraphLock =
    +[](std::recursive_mutex& mutex) { mutex.lock(); };

/// The current backend and its compiled graphs. None is ever freed, since its buffers may live on.
inline std::atomic<GraphCache*> currentEngine;
inline GraphCache* engine() { return currentEngine; }

/// The device that this thread means by `"lazy"`, and on which its `torch.compile` graphs run.
inline thread_local int currentOrdinal = 0;

/// Throws `Error` unless the current backend has this device.
void requireOrdinal(int ordinal);

}  // namespace lazuli
