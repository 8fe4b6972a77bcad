// Runs work in a child process, where it may crash. MLIR's readers and lowerings trust their input,
// and so does the code that they generate.

#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace lazuli {

struct Isolation {
  /// Starts the message for work that crashes or goes beyond a limit.
  std::string task;
  /// Ends the message for a crash.
  std::string likelyCause;
  /// Of the processor's time, and of memory beyond what the process has. 0 is no limit.
  int64_t seconds = 0;
  size_t bytes = 0;
  bool keepsStderr = false;
};

/// Byte strings are all that comes back from a child.
using Answer = std::vector<std::string>;

/// Throws `Error` if `work` throws or does not return. `work` must use neither Python nor OpenMP.
Answer runIsolated(const Isolation& isolation, const std::function<Answer()>& work);

/// For isolated work that has come to a stage with other needs than `Isolation::bytes`.
void allowMoreMemory(size_t bytes);

/// Called now and then while a child works. If it throws, the child is ended.
extern void (*checkForInterrupt)();

}  // namespace lazuli
