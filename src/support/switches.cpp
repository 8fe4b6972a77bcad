#include "support/switches.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "support/error.h"

namespace lazuli {

bool isSwitchedOn(const char* name) {
  const char* setting = std::getenv(name);
  if (!setting) return false;
  constexpr const char* kBlanks = " \t\r\n";
  std::string word = setting;
  word.erase(word.find_last_not_of(kBlanks) + 1).erase(0, word.find_first_not_of(kBlanks));
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  if (word == "1" || word == "true" || word == "on") return true;
  require(word.empty() || word == "0" || word == "false" || word == "off",
          "{} is set to \"{}\", but it takes 1, true or on, and 0, false or off", name, setting);
  return false;
}

void requireValidSwitches() {
  for (const char* name : {"LAZULI_STRICT", "LAZULI_EXACT"}) isSwitchedOn(name);
}

}  // namespace lazuli
