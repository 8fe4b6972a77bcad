// A description as FlexBuffers.
#pragma once

#include "runtime/file/description.h"

namespace lazuli::runtime::file {

std::vector<uint8_t> encode(const Description& description);

/// Throws `Error` for any bytes that are no description, in time and memory that their number
/// bounds.
Description decode(std::span<const std::byte> bytes);

}  // namespace lazuli::runtime::file
