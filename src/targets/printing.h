#pragma once

#include <string>

namespace lazuli {
class Module;
}

namespace lazuli::targets {

/// The module's text, with TOSA's ops in MLIR's generic syntax. Their short syntax differs between
/// versions of MLIR, and version 21 cannot read back its own `tosa.cond_if`.
std::string portableText(const Module& module, bool withLocations);

}  // namespace lazuli::targets
