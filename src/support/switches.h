// The environment variables that turn something on or off.

#pragma once

namespace lazuli {

/// Throws `Error` for a setting that means neither on nor off.
bool isSwitchedOn(const char* name);

/// A misspelled switch is then refused also by a program that does not come to consult it.
void requireValidSwitches();

}  // namespace lazuli
