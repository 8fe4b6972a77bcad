// Runs the pending graph.

#pragma once

#include <cstdint>

#include "backend/backend.h"

namespace lazuli::lazy {

class Storage;

/// Why a graph ended where it did. Each has a counter.
enum class Cut : uint8_t {
  Step,
  HostRead,
  DataDependentSize,
  Fallback,
  Reinterpretation,
  Length,
  Collective
};

/// Computes every storage and makes every check that is pending. If the graph fails, this throws
/// once it has done what `recovery.h` says.
void runPending(Cut cause);
/// Runs all that is pending if `storage` is, so that no work is left to be done twice.
void settle(const Storage& storage, Cut cause);
/// Call it before an optimizer updates so many parameters. Any failure of the next cut then takes
/// back all the updates.
void beginOptimizerStep(int64_t parameters, bool runsChecks);
/// Ends a graph that holds too many ops, or too much uploaded data.
void cutIfLong();

BufferPtr upload(int ordinal, std::span<const std::byte> bytes);

}  // namespace lazuli::lazy
