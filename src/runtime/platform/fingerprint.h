#pragma once

#include <cstddef>
#include <span>

#include "runtime/platform/machine.h"
#include "support/hash.h"

namespace lazuli::runtime {

/// Stands for the bytes, whatever the number of threads that read them.
Hash fingerprint(const Machine& machine, std::span<const std::byte> bytes);

}  // namespace lazuli::runtime
