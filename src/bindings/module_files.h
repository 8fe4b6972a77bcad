#pragma once

#include <memory>
#include <string>

#include "ir/module.h"

namespace lazuli::bindings {

/// Parses the contents of a file, which may be damaged in any way. A child process goes first, so
/// that a crash becomes an `Error`. The caller holds the GIL.
std::unique_ptr<Module> readModuleFile(std::string_view source, const std::string& name);

}  // namespace lazuli::bindings
