#pragma once

#include <c10/core/Storage.h>

#include "backend/backend.h"

namespace lazuli::bindings {

/// The same buffer for `memory`, a part of `storage`, until someone asks to write to the storage.
/// A backend keeps what it derives from a weight with the buffer. Null if a write could go unseen.
BufferPtr watchedBuffer(Backend& backend, int device, const c10::Storage& storage,
                        std::span<std::byte> memory);

/// Drops the buffers of the storages that have been freed.
void forgetFreedWeights();

}  // namespace lazuli::bindings
