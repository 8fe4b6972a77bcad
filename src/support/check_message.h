// The message of a check. `{}` stands for the number at fault, and `{{` for a brace.
#pragma once

#include <string>
#include <string_view>

namespace lazuli {

/// For text that is to appear in a message as it is.
inline std::string escapeBraces(std::string_view text) {
  std::string escaped;
  for (char letter : text) escaped.append(letter == '{' ? 2 : 1, letter);
  return escaped;
}

inline std::string withCulprit(std::string_view message, std::string_view culprit) {
  std::string text;
  for (size_t at = 0; at < message.size(); ++at) {
    std::string_view pair = message.substr(at, 2);
    text += pair == "{}" ? culprit : pair.substr(0, 1);
    at += pair == "{}" || pair == "{{";
  }
  return text;
}

}  // namespace lazuli
