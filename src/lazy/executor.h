// When pending work runs. Each of these lets go of `graphLock()` while it does.

#pragma once

#include <ATen/core/Tensor.h>

namespace lazuli::lazy {

/// Why a graph ended where it did. Each has a counter.
enum class Cut : uint8_t {
  Step,
  HostRead,
  DataDependentSize,
  Fallback,
  Reinterpretation,
  Length,
  Collective,
  OtherThread,
  Capture
};

/// Computes every storage and makes every check that this thread has pending. If the graph fails,
/// this throws once it has done what `recovery.h` says.
void runPending(Cut cause);

/// Lets this thread trace with these lazy tensors for as long as it goes on holding the lock. It
/// runs what other threads have pending for them. If another thread has run this one's work and
/// that failed, the error comes here.
void claim(c10::ArrayRef<at::Tensor> tensors);
/// Claims it, and runs all that is pending if it is, so that no work is left to be done twice.
void settle(const at::Tensor& tensor, Cut cause);

/// Call it before an optimizer updates so many parameters. Any failure of the next cut then takes
/// back all the updates.
void beginOptimizerStep(int64_t parameters, bool runsChecks);
/// Ends a graph that holds too many ops, or too much uploaded data.
void cutIfLong();

}  // namespace lazuli::lazy
