#pragma once

#include "backends/backend.h"

namespace lazuli {

/// Keeps the promise of `backend.h`, that calls come one at a time, to a backend from outside.
std::unique_ptr<Backend> serialized(std::unique_ptr<Backend> backend);

/// Throws `Error` if it is called from such a backend's own code, which would wait for itself.
void requireOutsideBackend();

}  // namespace lazuli
