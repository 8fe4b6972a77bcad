#pragma once

#include "backend/backend.h"

namespace lazuli::cpu {

/// Without `optimize` it runs the plain plan, in which each primitive is a step of its own. That
/// is the oracle for the optimised one. The two share buffers.
std::unique_ptr<Backend> createBackend(bool optimize);

}  // namespace lazuli::cpu
