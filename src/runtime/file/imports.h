#pragma once

#include <string_view>

namespace lazuli::runtime::file {

/// The function of the C library that a file's code means by this name. Null if it may call none.
void* findImport(std::string_view name);

}  // namespace lazuli::runtime::file
