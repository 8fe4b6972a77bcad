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

/// Computes every storage that is pending. If the graph fails, a storage that depends on the
/// failure goes back to what it held before that, or is lost if it is newer; then this throws.
void runPending(Cut cause);
/// Runs all that is pending if `storage` is, so that no work is left to be done twice.
void settle(const Storage& storage, Cut cause);
/// Ends a graph that holds too many ops, or too much uploaded data.
void cutIfLong();

BufferPtr upload(int ordinal, std::span<const std::byte> bytes);

}  // namespace lazuli::lazy
