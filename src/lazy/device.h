// What the Python extension needs of the lazy device. It shows no PyTorch type.

#pragma once

#include <string>

#include "backend/trace.h"

namespace lazuli::lazy {

/// Makes `"lazy"` a working device. `findSite` is called for each op, with no lock held.
void install(std::unique_ptr<Backend> backend, Site (*findSite)());

/// The new backend must be able to read the buffers of the old one.
void setBackend(std::unique_ptr<Backend> replacement);

}  // namespace lazuli::lazy
