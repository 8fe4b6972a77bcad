#pragma once

#include <cstddef>

namespace mlir {
class Operation;
}

namespace lazuli {

/// Throws `Error` for IR, read from so many bytes of text or bytecode, that is beyond
/// `support/limits.h`. It need not have been verified: the verifier relies on these limits.
void requireWithinLimits(mlir::Operation* root, size_t sourceBytes);

}  // namespace lazuli
