#include "ir/text_limits.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/limits.h"

namespace lazuli {
namespace {

using llvm::StringRef;

constexpr llvm::StringLiteral kOpeners = "([{<", kClosers = ")]}>";

StringRef skipBlanks(StringRef text) {
  return text.drop_while([](char c) { return llvm::isSpace(c) || c == '\0'; });
}

StringRef afterNumber(StringRef text) {
  if (text.size() > 2 && text.starts_with("0x") && llvm::isHexDigit(text[2]))
    return text.drop_front(2).drop_while(llvm::isHexDigit);
  text = text.drop_while(llvm::isDigit);
  if (!text.consume_front(".")) return text;
  text = text.drop_while(llvm::isDigit);
  StringRef exponent = text;
  if (!exponent.consume_front_insensitive("e")) return text;
  if (!exponent.consume_front("-")) exponent.consume_front("+");
  return !exponent.empty() && llvm::isDigit(exponent[0]) ? exponent.drop_while(llvm::isDigit)
                                                         : text;
}

/// What follows the first token, as MLIR's lexer would end that. A comment counts as a token.
StringRef afterToken(StringRef text) {
  auto isInWord = [](char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$'; };
  char first = text[0];
  StringRef rest = text.drop_front();
  if (text.starts_with("//")) return text.drop_until([](char c) { return c == '\n' || c == '\r'; });
  if (text.starts_with("->") || text.starts_with("<=")) return text.drop_front(2);
  if (first == '"') {
    size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    return text.substr(end + 1);
  }
  if (llvm::isDigit(first)) return afterNumber(text);
  if (StringRef("#!%^").contains(first))
    return !rest.empty() && llvm::isDigit(rest[0])
               ? rest.drop_while(llvm::isDigit)
               : rest.drop_while([&](char c) { return isInWord(c) || c == '-'; });
  return isInWord(first) || first == '@' ? rest.drop_while(isInWord) : rest;
}

class TextMeasure {
 public:
  explicit TextMeasure(StringRef text) : rest_(text), mostBytes_(mostExpandedBytes(text.size())) {}

  void run() {
    for (StringRef token = advance(); !token.empty(); previous_ = std::exchange(token, advance())) {
      // The lexer also goes through the rest of a shape, as in `x2x2x2`, anew for each extent.
      StringRef digits = token.size() > 1 && token[0] == 'x' ? token.drop_front() : token;
      require(token.size() <= kLongestNumber || !llvm::isDigit(digits[0]),
              "a number or a shape has more than {} digits", kLongestNumber);
      Extent extent = take(token);
      current_->depth = std::max(current_->depth, depth_ + extent.depth);
      current_->bytes += extent.bytes;
      require(current_->depth <= kDeepestNesting, "the text nests more than {} deep",
              kDeepestNesting);
      require(current_->bytes <= mostBytes_, "the text's aliases expand to more than {} bytes",
              mostBytes_);
      require(ops_ <= kMostOps, "the text has more than {} ops", kMostOps);
    }
  }

 private:
  struct Extent {
    int depth = 0;
    size_t bytes = 0;
  };

  struct Bracket {
    char closer;
    /// Inside a dialect's type or attribute, whose end MLIR finds without regard to comments.
    bool isInDialect;
    /// Those since the last comma: the parser recurses on them too.
    int operators = 0;
  };

  /// The next token that is not a comment, or nothing at the end.
  StringRef advance() {
    while (!(rest_ = skipBlanks(rest_)).empty()) {
      StringRef token = rest_.drop_back(afterToken(rest_).size());
      rest_ = rest_.drop_front(token.size());
      if (!token.starts_with("//")) return token;
      require(!open_.back().isInDialect || token.find_first_of("()[]{}<>\"") == token.npos,
              "a comment inside a dialect's type or attribute cannot hold brackets or quotes");
    }
    return {};
  }

  /// What the token stands for.
  Extent take(StringRef token) {
    Bracket& inner = open_.back();
    bool isOutermost = open_.size() == 1;
    if (size_t kind = kOpeners.find(token[0]); kind != token.npos && token.size() == 1) {
      open_.push_back({kClosers[kind], inner.isInDialect || (token == "<" && isAlias(previous_))});
      ++depth_;
    } else if (token[0] == inner.closer) {
      depth_ -= 1 + inner.operators;
      open_.pop_back();
    } else if (token == "," || token == "=" || token == ":" || token[0] == '%') {
      depth_ -= std::exchange(inner.operators, 0);
      ops_ += token == "=" && previous_.starts_with("%");
      if (isOutermost && token == "=" && isAlias(previous_)) current_ = &aliases_[previous_];
      if (isOutermost && token[0] == '%') current_ = &body_;
    } else if (llvm::is_contained({"+", "-", "*", "mod", "floordiv", "ceildiv"}, token)) {
      ++inner.operators;
      ++depth_;
    } else if (isAlias(token)) {
      if (auto alias = aliases_.find(token); alias != aliases_.end()) return alias->second;
    } else if (isOutermost && previous_ != "=" && isStartOfBody(token)) {
      current_ = &body_;
    }
    return {0, token.size()};
  }

  static bool isAlias(StringRef token) { return token.starts_with("#") || token.starts_with("!"); }
  static bool isStartOfBody(StringRef token) {
    return llvm::is_contained({"module", "builtin.module", "func.func"}, token.trim('"'));
  }

  StringRef rest_, previous_;
  size_t mostBytes_;
  std::vector<Bracket> open_{{'\0', false}};
  llvm::StringMap<Extent> aliases_;
  Extent body_;
  Extent* current_ = &body_;  // or the alias that is being defined
  int depth_ = 0;
  int64_t ops_ = 0;
};

}  // namespace

void requireWithinLimits(std::string_view text) { TextMeasure(text).run(); }

}  // namespace lazuli
