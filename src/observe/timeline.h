// What ran when, for `lazuli.profile()`.

#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace lazuli::timeline {

/// Nanoseconds on the clock of Python's `time.monotonic`.
inline int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

struct Interval {
  std::string name;
  int64_t begin, end;
  /// The rest is only for a step of a program.
  bool isStep = false;
  std::string detail, line;
  int64_t operations = 0, bytes = 0;
};

/// Sees each interval as it is added, whether or not a profile keeps it.
extern std::atomic<void (*)(const Interval&)> observer;

bool isRecording();
/// Throws if it is recording already.
void start();
std::vector<Interval> stop();
void add(Interval interval);

}  // namespace lazuli::timeline
