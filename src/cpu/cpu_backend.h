#pragma once

#include "backend/backend.h"

namespace lazuli::cpu {

/// Without `optimize` it runs the plain plan, in which each primitive is a step of its own. That
/// is the oracle for the optimised one. The two share buffers.
std::unique_ptr<Backend> createBackend(bool optimize);

/// Whether it is one of these, which check what they keep against borrowed memory in each run.
bool noticesWrites(const Backend& backend);

}  // namespace lazuli::cpu
