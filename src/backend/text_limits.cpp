#include "backend/text_limits.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <utility>
#include <vector>

#include <algorithm>

#include "support/error.h"
#include "support/limits.h"

namespace lazuli {
namespace {

llvm::StringRef nextToken(llvm::StringRef text) {
  auto isInWord = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$'; };
  if (text.starts_with("//")) return text.take_until([](char c) { return c == '\n'; });
  if (text.starts_with("->") || text.starts_with(">=") || text.starts_with("<="))
    return text.take_front(2);
  if (text[0] == '"') {
    size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return text.take_front(end + 1);
  }
  bool isWord = isInWord(text[0]) || llvm::StringRef("#!%").contains(text[0]);
  return text.take_front(1 + (isWord ? text.drop_front().take_while(isInWord).size() : 0));
}

}  // namespace

void requireWithinLimits(std::string_view source) {
  // For each open bracket, the operators since the last comma: the parser recurses on those too.
  std::vector<int> operators{0};
  llvm::StringMap<int> depthOfAlias;
  int depth = 0, *defined = nullptr;
  int64_t ops = 0;
  for (llvm::StringRef text = llvm::StringRef(source).ltrim(); !text.empty();) {
    llvm::StringRef token = nextToken(text);
    text = text.drop_front(token.size()).ltrim();
    int beyond = 0;
    if (token.size() == 1 && llvm::StringRef("([{<").contains(token[0])) {
      operators.push_back(0);
      ++depth;
    } else if (token.size() == 1 && llvm::StringRef(")]}>").contains(token[0]) &&
               operators.size() > 1) {
      depth -= 1 + operators.back();
      operators.pop_back();
    } else if (token == "," || token == "=" || token == ":" || token[0] == '%') {
      depth -= std::exchange(operators.back(), 0);
      ops += token[0] == '%' && text.starts_with("=");
    } else if (llvm::is_contained({"+", "-", "*", "mod", "floordiv", "ceildiv"}, token)) {
      ++operators.back();
      ++depth;
    } else if (token[0] == '#' || token[0] == '!') {
      if (operators.size() == 1 && text.starts_with("="))
        defined = &depthOfAlias[token];
      else
        beyond = depthOfAlias.lookup(token);
    } else if (operators.size() == 1 && (token == "module" || token == "func.func")) {
      defined = nullptr;
    }
    if (defined) *defined = std::max(*defined, depth + beyond);
    require(depth + beyond <= kDeepestNesting, "the text nests more than {} deep", kDeepestNesting);
    require(token.size() <= kLongestNumber || !llvm::isDigit(token[0]),
            "a number has more than {} digits", kLongestNumber);
    require(ops <= kMostOps, "the text has more than {} ops", kMostOps);
  }
}

}  // namespace lazuli
