#include "bindings/interpreter.h"

#include <ATen/Parallel.h>
#include <pybind11/pybind11.h>
#include <sys/syscall.h>
#include <torch/csrc/Exceptions.h>
#include <unistd.h>

#include <csignal>

#include "backends/cpu/cpu_backend.h"
#include "engine/graph_lock.h"

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

/// PyTorch's frames let a `python_error` through.
struct KeyboardInterrupt : python_error, Interruption {};

void withoutGil(const std::function<void()>& work) {
  std::optional<py::gil_scoped_release> released;
  if (Py_IsInitialized() && PyGILState_Check()) released.emplace();
  work();
}

/// A handler of the user's waits for the run to end, since it may want that run's tensors.
void raiseIfInterrupted() {
  using Clock = std::chrono::steady_clock;
  // Taking Python's lock can cost a busy process milliseconds.
  constexpr std::chrono::milliseconds kPollEvery(100);
  thread_local Clock::time_point lastPoll;
  if (Clock::now() - lastPoll < kPollEvery) return;
  lastPoll = Clock::now();
  if (syscall(SYS_gettid) != getpid() || !Py_IsInitialized()) return;
  py::gil_scoped_acquire held;
  py::module_ signals = py::module_::import("_signal");
  if (!signals.attr("getsignal")(SIGINT).is(signals.attr("default_int_handler")) ||
      !PyOS_InterruptOccurred())
    return;
  PyErr_SetNone(PyExc_KeyboardInterrupt);
  KeyboardInterrupt interrupt;
  interrupt.persist();
  throw interrupt;  // NOLINT(misc-throw-by-value-catch-by-reference): it has to be filled first
}

}  // namespace

void installInterpreter() { interpreter = {withoutGil, raiseIfInterrupted}; }

std::unique_ptr<Backend> createCpuBackend(bool optimize) {
  return cpu::createBackend({optimize, at::get_num_threads, raiseIfInterrupted});
}

}  // namespace lazuli::bindings
