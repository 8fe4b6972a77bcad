// What made a program slow, and where: the cuts, compiles and fallbacks of `lazuli.report()`.

#pragma once

#include <string>
#include <vector>

namespace lazuli {

struct SourceLine {
  const char* file = nullptr;  ///< Lives for ever. Null if unknown.
  int line = 0;
  auto operator<=>(const SourceLine&) const = default;
};

/// Where in Python something happens.
struct Site {
  SourceLine caller;  ///< The innermost line outside PyTorch and Lazuli.
  SourceLine script;  ///< The innermost line outside every installed package.
  auto operator<=>(const Site&) const = default;
};

struct Event {
  std::string kind;  ///< "cut", "compile", "fallback" or "capture".
  std::string cause;
  Site site;
  auto operator<=>(const Event&) const = default;
};

void logEvent(Event event);
/// Each event with the number of times that it happened.
std::vector<std::pair<Event, int64_t>> loggedEvents();
void clearEvents();

}  // namespace lazuli
