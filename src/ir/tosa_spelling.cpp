#include "ir/tosa_spelling.h"

#include <format>

namespace lazuli {

std::optional<std::string> respellTosa(std::string_view text, TosaSpelling wanted) {
  // Its quotes cannot stand inside a string, so the user's names are safe.
  constexpr std::string_view kOp = "\"tosa.resize\"(";
  std::string result;
  size_t done = 0;
  for (size_t at = text.find(kOp); at != text.npos; at = text.find(kOp, at)) {
    at = std::min(text.find_first_of("{\n", at), text.size() - 1) + 1;
    for (const char* mode : {"BILINEAR", "NEAREST_NEIGHBOR"}) {
      std::string from = std::format("mode = \"{}\"", mode),
                  to = std::format("mode = #tosa.resize_mode<{}>", mode);
      if (wanted == TosaSpelling::OfOurMlir) from.swap(to);
      if (!text.substr(at).starts_with(from)) continue;
      (result += text.substr(done, at - done)) += to;
      done = at + from.size();
    }
  }
  return done ? std::optional(result += text.substr(done)) : std::nullopt;
}

}  // namespace lazuli
