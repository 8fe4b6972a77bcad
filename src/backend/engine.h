// What the lazy device and `torch.compile` share.
#pragma once

#include <mutex>

#include "backend/graph_cache.h"

namespace lazuli {

/// Guards the lazy device's pending graph and storages, the graph caches and their backends.
/// Whoever holds it must not wait for Python's lock, since Python frees tensors while holding that.
[[nodiscard]] std::unique_lock<std::recursive_mutex> graphLock();

/// The current backend and its compiled graphs. Null until one is installed.
GraphCache*& engine();

}  // namespace lazuli
