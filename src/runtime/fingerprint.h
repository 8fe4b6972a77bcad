#pragma once

#include <cstddef>
#include <span>

#include "support/hash.h"

namespace lazuli::runtime {

/// Stands for the bytes, whatever the number of threads that read them.
Hash fingerprint(std::span<const std::byte> bytes);

}  // namespace lazuli::runtime
