#pragma once

#include <c10/core/Storage.h>

#include "backends/backend.h"

namespace lazuli::bindings {

/// A buffer with the present bytes of `memory`, a part of `storage`. It is the same one from call
/// to call where it can be, since a backend keeps what it derives from a weight with the buffer.
BufferPtr weightBuffer(Backend& backend, int device, const c10::Storage& storage,
                       std::span<std::byte> memory);

/// Drops the buffers of the storages that have been freed.
void forgetFreedWeights();

}  // namespace lazuli::bindings
