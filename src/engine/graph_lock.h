// The lock on the lazy device's pending graphs and storages. It is held to trace, and never to
// compile, to run or to copy.
#pragma once

#include <functional>
#include <mutex>

namespace lazuli {

/// Recursive.
struct GraphMutex {
  static void lock();
  static void unlock();
};

/// Python frees tensors while it holds its own lock, so whoever holds this one must not wait for
/// Python's.
[[nodiscard]] std::unique_lock<GraphMutex> graphLock();

/// Does slow work with neither this lock nor Python's. A fork waits for it, and for what the caller
/// does next under the lock, so that a child inherits nothing in mid-change.
void runUnlocked(const std::function<void()>& work);

/// Lets go of both locks until `isReady`, which some `runUnlocked` must bring about.
void waitUntil(const std::function<bool()>& isReady);

/// A base of the exception by which the user stops a run. It says nothing against the graph.
struct Interruption {
  virtual ~Interruption() = default;
};

/// What the program that hosts Lazuli provides.
struct Interpreter {
  /// Calls `work` without the interpreter's lock, whether or not this thread holds that.
  void (*withoutLock)(const std::function<void()>& work) = [](const auto& work) { work(); };
  /// May throw an `Interruption`.
  void (*poll)() = [] {};
};
extern Interpreter interpreter;

}  // namespace lazuli
