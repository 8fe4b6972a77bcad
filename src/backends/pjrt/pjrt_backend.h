// Runs graphs on any device that has a plug-in for PJRT, the C interface of XLA's runtime.
#pragma once

#include <filesystem>

#include "backends/backend.h"

namespace lazuli::pjrt {

/// It takes StableHLO, and its calls must come one at a time. `mayRoundFloat32` is asked in each
/// run whether contractions may multiply with fewer bits, as TF32 does.
std::unique_ptr<Backend> createBackend(const std::filesystem::path& library,
                                       bool (*mayRoundFloat32)());

}  // namespace lazuli::pjrt
