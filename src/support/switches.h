// The environment variables that turn something on or off.

#pragma once

#include <string_view>

namespace lazuli {

/// Throws `Error` for a setting that means neither on nor off.
bool isSwitchedOn(const char* name);

/// Whether `LAZULI_DUMP` lists this stage. Throws `Error` if it lists an unknown one.
bool isDumped(std::string_view stage);

/// A misspelled switch is then refused also by a program that does not come to consult it.
void requireValidSwitches();

}  // namespace lazuli
