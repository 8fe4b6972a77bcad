#pragma once

#include <string>

namespace lazuli::targets {

/// Whether torch-mlir's dialect has no op for this one of Lazuli's, such as `aten::sinc`. It then
/// reads it only as a `torch.operator`.
bool isUnknownToTorchMlir(const std::string& schemaName);

}  // namespace lazuli::targets
