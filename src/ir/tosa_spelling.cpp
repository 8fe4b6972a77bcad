#include "ir/tosa_spelling.h"

#include <array>
#include <format>

namespace lazuli {
namespace {

struct Enumerator {
  const char *op, *attribute, *kind, *value;
};

constexpr std::array kEnumerators{
    Enumerator{"resize", "mode", "resize_mode", "BILINEAR"},
    Enumerator{"resize", "mode", "resize_mode", "NEAREST_NEIGHBOR"},
    Enumerator{"rescale", "rounding_mode", "rounding_mode", "SINGLE_ROUND"}};

}  // namespace

std::optional<std::string> respellTosa(std::string_view text, TosaSpelling wanted) {
  // Its quotes cannot stand inside a string, so the user's names are safe.
  constexpr std::string_view kOp = "\"tosa.res";
  std::string result;
  size_t done = 0;
  for (size_t at = text.find(kOp); at != text.npos; at = text.find(kOp, std::max(at + 1, done))) {
    // More than the operands and attributes of these ops take.
    constexpr size_t kLongestOp = 1024;
    std::string_view line = text.substr(at, kLongestOp);
    line = line.substr(0, line.find_first_of("}\n"));
    for (auto [op, attribute, kind, value] : kEnumerators) {
      if (!line.starts_with(std::format("\"tosa.{}\"(", op))) continue;
      std::string from = std::format("{} = \"{}\"", attribute, value),
                  to = std::format("{} = #tosa.{}<{}>", attribute, kind, value);
      if (wanted == TosaSpelling::OfOurMlir) from.swap(to);
      const size_t place = line.find(from);
      if (place == line.npos) continue;
      (result += text.substr(done, at + place - done)) += to;
      done = at + place + from.size();
      break;
    }
  }
  return done ? std::optional(result += text.substr(done)) : std::nullopt;
}

}  // namespace lazuli
