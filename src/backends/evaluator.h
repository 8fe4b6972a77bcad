#pragma once

#include "backends/backend.h"
#include "targets/folding.h"

namespace lazuli {

/// The backend must take prim, and keep its buffers on the host.
targets::Evaluator evaluatorOn(std::shared_ptr<Backend> backend);

}  // namespace lazuli
