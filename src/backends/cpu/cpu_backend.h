#pragma once

#include "backends/backend.h"

namespace lazuli::cpu {

struct BackendOptions {
  /// Otherwise it is the backend "reference", which judges the fast one. The two share buffers.
  bool optimize;
  /// How many the calling thread may use.
  int (*threads)();
  /// Called between a run's steps. It may throw, to end the run.
  void (*poll)() = nullptr;
};

/// Any number of threads may use it and its executables at once.
std::unique_ptr<Backend> createBackend(const BackendOptions& options);

/// Whether it is one of these, which check what they keep against borrowed memory in each run.
bool noticesWrites(const Backend& backend);

}  // namespace lazuli::cpu
