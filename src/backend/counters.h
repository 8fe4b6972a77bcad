#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace lazuli {

/// Where counts go. The lazy device sends them to `torch._lazy.metrics`; otherwise they are
/// dropped.
inline void (*counterSink)(const std::string& name, int64_t amount) = nullptr;

inline void count(const std::string& name, int64_t amount = 1) {
  if (counterSink) counterSink(name, amount);
}

/// Adds the microseconds of its lifetime to a counter.
class Stopwatch {
 public:
  explicit Stopwatch(const char* name) : name_(name) {}
  ~Stopwatch() { count(name_, (Clock::now() - start_) / std::chrono::microseconds(1)); }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;

 private:
  using Clock = std::chrono::steady_clock;
  const char* name_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace lazuli
