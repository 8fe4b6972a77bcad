// Sizes and guards as text: the form that is saved, and Python's for messages.

#include <charconv>

#include "support/limits.h"
#include "support/polynomial.h"

namespace lazuli {
namespace {

constexpr std::string_view kRelations[] = {" != ", " == ", " >= ", " < "};

std::string_view relationOf(const Guard& guard) {
  return kRelations[2 * guard.isLess + guard.answer];
}

/// sum := product ('+' product)*;  product := factor ('*' factor)*;
/// factor := integer | 's' integer | '(' sum ('/' sum)? ')' | 'max(' sum ',' sum ')'
struct SizeParser {
  std::string_view rest;

  bool take(std::string_view expected) {
    if (!rest.starts_with(expected)) return false;
    rest.remove_prefix(expected.size());
    return true;
  }

  int64_t integer() {
    int64_t value = 0;
    auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    require(error == std::errc(), "expected an integer");
    rest.remove_prefix(end - rest.data());
    return value;
  }

  Size factor(int depth) {
    if (take("s")) {
      int64_t index = integer();
      require(index >= 0 && index < 1 << 16, "expected a symbol");
      return Size::symbol(int(index));
    }
    bool isMaximum = take("max(");
    if (!isMaximum && !take("(")) return integer();
    Size left = sum(depth + 1), right = 1;
    if (take(isMaximum ? "," : "/")) right = sum(depth + 1);
    require(take(")") && (isMaximum || !right.same(0)), "expected a second operand");
    return isMaximum ? Size::maximum(left, right) : left / right;
  }

  Size sum(int depth) {
    constexpr size_t kMostTerms = 256;
    require(depth <= kDeepestNesting, "it nests too deeply");
    Size total;
    do {
      Size product = factor(depth);
      while (take("*"))
        require(Polynomial::expand(product *= factor(depth)).size() <= kMostTerms,
                "it has too many terms");
      total += product;
    } while (take("+"));
    return total;
  }
};

class PythonWriter {
 public:
  explicit PythonWriter(std::span<const std::string> names) : names_(names) {}

  std::string sum(Size size) const {
    std::vector<std::pair<int64_t, std::string>> terms;
    takeRemainders(size, terms);
    Coefficients rest = Polynomial::expand(size);
    for (const auto& [factors, coefficient] : rest) {
      std::string product;
      for (const Factor& each : factors) product += (product.empty() ? "" : " * ") + factor(each);
      if (!factors.empty()) terms.emplace_back(coefficient, product);
    }
    if (int64_t constant = rest[{}]; constant || terms.empty()) terms.emplace_back(constant, "");
    std::string text;
    for (const auto& [coefficient, product] : terms) {
      text += coefficient < 0 ? (text.empty() ? "-" : " - ") : (text.empty() ? "" : " + ");
      std::string magnitude = std::to_string(coefficient).substr(coefficient < 0);
      text += product.empty()    ? magnitude
              : magnitude == "1" ? product
                                 : std::format("{} * {}", magnitude, product);
    }
    return text;
  }

 private:
  /// Finds `a % b` in `a - b*(a/b)`, where that leaves fewer terms.
  void takeRemainders(Size& size, std::vector<std::pair<int64_t, std::string>>& terms) const {
    for (const auto& [factors, coefficient] : Polynomial::expand(size)) {
      if (factors.size() != 1 || factors[0].kind != Factor::Quotient) continue;
      const Factor& quotient = factors[0];
      std::optional<Size> count = Size(-coefficient).dividedExactly(quotient.right);
      if (!count) continue;
      Size rest = size - *count * (quotient.left - quotient.right * Polynomial::of(quotient));
      if (variableTerms(rest) + 1 >= variableTerms(size)) continue;
      terms.emplace_back(count->example(), binary(quotient, "%"));
      size = rest;
    }
  }

  static size_t variableTerms(Size size) {
    Coefficients all = Polynomial::expand(size);
    return all.size() - all.count({});
  }

  std::string binary(const Factor& factor, std::string_view operation) const {
    auto operand = [&](Size size) {
      std::string text = sum(size);
      return variableTerms(size) && text.find(' ') != text.npos ? "(" + text + ")" : text;
    };
    return std::format("({} {} {})", operand(factor.left), operation, operand(factor.right));
  }

  std::string factor(const Factor& factor) const {
    if (factor.kind == Factor::Quotient) return binary(factor, "//");
    if (factor.kind == Factor::Maximum)
      return std::format("max({}, {})", sum(factor.left), sum(factor.right));
    return factor.symbol < std::ssize(names_) ? names_[factor.symbol] : "a computed size";
  }

  std::span<const std::string> names_;
};

}  // namespace

std::string toString(Size size) {
  Coefficients all = Polynomial::expand(size);
  std::string text;
  for (const auto& [factors, coefficient] : all) {
    if (factors.empty()) continue;
    text += coefficient == 1 ? "" : std::format("{}*", coefficient);
    for (const Factor& factor : factors)
      text += factor.kind == Factor::Symbol ? std::format("s{}*", factor.symbol)
              : factor.kind == Factor::Quotient
                  ? std::format("({}/{})*", factor.left, factor.right)
                  : std::format("max({},{})*", factor.left, factor.right);
    text.back() = '+';
  }
  if (all[{}] || text.empty()) return text + std::to_string(all[{}]);
  return text.substr(0, text.size() - 1);
}

std::optional<Size> Size::parse(std::string_view text) {
  constexpr size_t kLongest = 1 << 14;
  if (text.size() > kLongest) return {};
  SizeParser parser{text};
  try {
    Size size = parser.sum(0);
    if (parser.rest.empty()) return size;
  } catch (const Error&) {
    return {};
  }
  return {};
}

std::string toString(const Guard& guard) {
  return std::format("{}{}{}", guard.left, relationOf(guard), guard.right);
}

std::string Guard::inPython(std::span<const std::string> names) const {
  auto isAllNegative = [](Size size) {
    Coefficients terms = Polynomial::expand(size);
    terms.erase(Factors());
    return !terms.empty() && std::ranges::all_of(terms, [](auto& term) { return term.second < 0; });
  };
  if ((left.isConstant() && isAllNegative(right)) || (right.isConstant() && isAllNegative(left)))
    return Guard{isLess ? -right : -left, isLess ? -left : -right, isLess, answer}.inPython(names);
  // With all symbols on the left it reads as a rule for them.
  Size difference = left - right;
  if (left.isConstant() && isLess) {
    Size bound = Polynomial::expand(right)[{}];
    return std::format("{} {} {}", PythonWriter(names).sum(right - bound),
                       answer ? ">" : "<=", left - bound);
  }
  Size bound = right.isConstant() ? -Size(Polynomial::expand(difference)[{}]) : right;
  return std::format("{}{}{}", PythonWriter(names).sum(difference + bound), relationOf(*this),
                     PythonWriter(names).sum(bound));
}

std::optional<Guard> Guard::parse(std::string_view text) {
  for (int i = 0; i < 4; ++i) {
    size_t at = text.find(kRelations[i]);
    if (at == text.npos) continue;
    auto left = Size::parse(text.substr(0, at)),
         right = Size::parse(text.substr(at + kRelations[i].size()));
    if (left && right) return Guard{*left, *right, i >= 2, i % 2 == 1};
  }
  return {};
}

}  // namespace lazuli
