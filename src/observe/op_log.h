// Each op with its lines and its time, for `lazuli ops`. It keeps totals, so it does not grow with
// the length of a run, and a script's own reset of the counters leaves it alone.

#pragma once

#include "observe/events.h"

namespace lazuli::op_log {

struct Use {
  std::string op;
  bool isFallback = false;
  Site site;
  auto operator<=>(const Use&) const = default;
};

struct Total {
  int64_t calls = 0, nanoseconds = 0;
};

/// From here on, each kernel's time goes to the op that it begins with.
void start();
bool isOn();
void add(Use use, Total amount);
std::vector<std::pair<Use, Total>> stop();

}  // namespace lazuli::op_log
