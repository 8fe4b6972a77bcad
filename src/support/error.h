#pragma once

#include <format>
#include <stdexcept>
#include <string>
#include <vector>

namespace lazuli {

/// Input that Lazuli cannot accept. The message is for the user.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A graph that a pass does not accept.
class Refusal : public Error {
 public:
  Refusal(const std::string& message, std::vector<std::string> culprits)
      : Error(message), culprits(std::move(culprits)) {}
  /// The names in the locations of the ops at fault.
  std::vector<std::string> culprits;
};

/// A `prim.check` that failed while a graph ran. No input has been changed.
class CheckError : public Error {
 public:
  CheckError(const std::string& message, int64_t origin, bool aboutIndex)
      : Error(message), origin(origin), aboutIndex(aboutIndex) {}

  /// The position, in the traced graph, of the op that made the check.
  int64_t origin;
  bool aboutIndex;
};

template <typename... Args>
[[noreturn]] void fail(std::format_string<Args...> format, Args&&... args) {
  throw Error(std::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void require(bool condition, std::format_string<Args...> format, Args&&... args) {
  if (!condition) fail(format, std::forward<Args>(args)...);
}

/// Gives `std::format` any type that has a `toString`.
template <typename T>
struct ToStringFormatter : std::formatter<std::string> {
  auto format(const T& value, std::format_context& context) const {
    return std::formatter<std::string>::format(toString(value), context);
  }
};

}  // namespace lazuli
