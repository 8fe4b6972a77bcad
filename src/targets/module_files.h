#pragma once

#include <memory>
#include <string>

#include "ir/module.h"

namespace lazuli::targets {

/// Parses the contents of a file, which may be damaged in any way. A child process goes first, so
/// that a crash becomes an `Error`.
std::unique_ptr<Module> readModuleFile(std::string_view source, const std::string& name);

}  // namespace lazuli::targets
