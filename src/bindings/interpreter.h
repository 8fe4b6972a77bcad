#pragma once

#include "backends/backend.h"

namespace lazuli::bindings {

/// Lets waits and runs release Python's lock, and Ctrl-C end them.
void installInterpreter();

/// It takes its number of threads from PyTorch, and obeys Ctrl-C.
std::unique_ptr<Backend> createCpuBackend(bool optimize);

}  // namespace lazuli::bindings
