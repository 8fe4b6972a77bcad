// What comes before MLIR's parser, for text or bytecode from anywhere.

#pragma once

#include <memory>
#include <string>

#include "support/isolated.h"

namespace llvm {
class MemoryBuffer;
}

namespace lazuli {

/// A copy for the parser, with text in UTF-8 and without a byte-order mark. Throws `Error` for text
/// that is beyond the limits.
std::unique_ptr<llvm::MemoryBuffer> prepareSource(std::string_view source, const std::string& name);

/// For a child that parses a file of this size.
Isolation isolationForReading(size_t sourceBytes);

}  // namespace lazuli
