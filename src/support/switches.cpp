#include "support/switches.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdlib>
#include <ranges>

#include "support/error.h"

namespace lazuli {

namespace {

/// In lower case, and without blanks around it.
std::string plainWord(std::string word) {
  constexpr const char* kBlanks = " \t\r\n";
  word.erase(word.find_last_not_of(kBlanks) + 1).erase(0, word.find_first_not_of(kBlanks));
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  return word;
}

}  // namespace

bool isSwitchedOn(const char* name) {
  const char* setting = std::getenv(name);
  if (!setting) return false;
  std::string word = plainWord(setting);
  if (word == "1" || word == "true" || word == "on") return true;
  require(word.empty() || word == "0" || word == "false" || word == "off",
          "{} is set to \"{}\", but it takes 1, true or on, and 0, false or off", name, setting);
  return false;
}

bool isDumped(std::string_view stage) {
  constexpr std::array<std::string_view, 6> kStages{"torch",  "prim", "plan",
                                                    "kernel", "asm",  "stablehlo"};
  const char* setting = std::getenv("LAZULI_DUMP");
  bool isListed = false;
  for (auto part : std::views::split(std::string_view(setting ? setting : ""), ',')) {
    std::string word = plainWord({part.begin(), part.end()});
    require(
        word.empty() || std::ranges::count(kStages, word),
        "LAZULI_DUMP is set to \"{}\", but it takes some of torch,prim,plan,kernel,asm,stablehlo",
        setting);
    isListed |= word == stage;
  }
  return isListed;
}

void requireValidSwitches() {
  isDumped("torch");
  for (const char* name : {"LAZULI_STRICT", "LAZULI_EXACT", "LAZULI_NO_VNNI"}) isSwitchedOn(name);
}

}  // namespace lazuli
