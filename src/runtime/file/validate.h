#pragma once

#include "runtime/file/description.h"

namespace lazuli::runtime::file {

/// Throws `Error` unless the parts of a description refer to each other, and to so many bytes of
/// weights, soundly. The steps of a plan are trusted, as the code that they call is.
void validate(const Description& description, size_t weightBytes);

}  // namespace lazuli::runtime::file
