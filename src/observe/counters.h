#pragma once

#include <cstdint>
#include <string>

#include "observe/timeline.h"

namespace lazuli {

/// Where counts go. The lazy device sends them to `torch._lazy.metrics`; otherwise they are
/// dropped.
extern void (*counterSink)(const std::string& name, int64_t amount);

inline void count(const std::string& name, int64_t amount = 1) {
  if (counterSink) counterSink(name, amount);
}

/// Adds its lifetime to the timeline, and to the counter of this name and `Microseconds`.
class Stopwatch {
 public:
  explicit Stopwatch(const char* name) : name_(name) {}
  ~Stopwatch() {
    int64_t end = timeline::now();
    count(name_ + "Microseconds", (end - begin_) / 1000);
    if (timeline::isRecording()) timeline::add({name_, begin_, end});
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  std::string name_;
  int64_t begin_ = timeline::now();
};

}  // namespace lazuli
