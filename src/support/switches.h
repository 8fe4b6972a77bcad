#pragma once

#include <cstdlib>
#include <string_view>

namespace lazuli {

/// Whether an environment variable is set to anything but nothing or 0.
inline bool isSwitchedOn(const char* name) {
  const char* setting = std::getenv(name);
  return setting && *setting && std::string_view(setting) != "0";
}

}  // namespace lazuli
