#include "support/size.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <mutex>
#include <tuple>

namespace lazuli {

/// A symbol, or a quotient that is no polynomial.
struct Factor {
  int symbol = -1;
  Size dividend, divisor;

  auto key() const { return std::tuple(symbol, dividend.identity(), divisor.identity()); }
  bool operator<(const Factor& other) const { return key() < other.key(); }
};

using Product = std::vector<Factor>;  // sorted
using Coefficients = std::map<Product, int64_t>;

namespace {

thread_local SizeScope* currentScope = nullptr;

void addProduct(int64_t& total, int64_t a, int64_t b) {
  require(!__builtin_mul_overflow(a, b, &a) && !__builtin_add_overflow(total, a, &total),
          "a size is too large");
}

int64_t floorDiv(int64_t a, int64_t b) {
  require(b != 0, "a size is divided by zero");
  if (b == -1) return int64_t(-uint64_t(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

}  // namespace

struct Size::Terms {
  Coefficients coefficients;
  bool operator<(const Terms& other) const { return coefficients < other.coefficients; }
};

/// Converts between a Size and its coefficients, where the empty product holds the constant.
struct Polynomial {
  static Coefficients expand(Size size) {
    Coefficients result = size.terms_ ? size.terms_->coefficients : Coefficients();
    if (size.constant_) result[{}] = size.constant_;
    return result;
  }

  static Size intern(Coefficients coefficients) {
    Size result = coefficients[{}];
    std::erase_if(coefficients, [](auto& term) { return term.first.empty() || !term.second; });
    if (coefficients.empty()) return result;
    static auto& pool = *new std::set<Size::Terms>;
    static std::mutex mutex;
    std::lock_guard lock(mutex);
    result.terms_ = &*pool.insert({std::move(coefficients)}).first;
    return result;
  }

  template <typename Lookup>
  static int64_t evaluate(Size size, const Lookup& lookup) {
    int64_t sum = size.constant_;
    if (!size.terms_) return sum;
    for (const auto& [product, coefficient] : size.terms_->coefficients) {
      int64_t term = coefficient;
      for (const Factor& factor : product)
        term *= factor.symbol >= 0
                    ? lookup(factor.symbol)
                    : floorDiv(evaluate(factor.dividend, lookup), evaluate(factor.divisor, lookup));
      sum += term;
    }
    return sum;
  }
};

Size Size::symbol(int index) { return Polynomial::intern({{{Factor{index, 0, 0}}, 1}}); }

Size Size::add(Size a, Size b) {
  if (!a.terms_ || !b.terms_) {
    Size sum = a.constant_ + b.constant_;
    sum.terms_ = a.terms_ ? a.terms_ : b.terms_;
    return sum;
  }
  Coefficients sum = Polynomial::expand(a);
  for (const auto& [product, coefficient] : Polynomial::expand(b))
    addProduct(sum[product], coefficient, 1);
  return Polynomial::intern(std::move(sum));
}

Size Size::multiply(Size a, Size b) {
  if (a.same(0) || b.same(1)) return a;
  if (b.same(0) || a.same(1)) return b;
  Coefficients result;
  for (const auto& [left, x] : Polynomial::expand(a)) {
    for (const auto& [right, y] : Polynomial::expand(b)) {
      Product product;
      std::merge(left.begin(), left.end(), right.begin(), right.end(), std::back_inserter(product));
      addProduct(result[product], x, y);
    }
  }
  return Polynomial::intern(std::move(result));
}

std::optional<Size> Size::dividedExactly(Size divisor) const {
  if (divisor.same(0)) return {};
  if (!terms_ && !divisor.terms_) {
    Size quotient = floorDiv(constant_, divisor.constant_);
    return same(quotient * divisor) ? std::optional(quotient) : std::nullopt;
  }
  // Long division, by the terms of highest degree.
  auto leading = [](Size size) {
    Coefficients all = Polynomial::expand(size);
    return *std::ranges::max_element(all, [](auto& a, auto& b) {
      return a.first.size() != b.first.size() ? a.first.size() < b.first.size() : a.first < b.first;
    });
  };
  auto [below, denominator] = leading(divisor);
  Size quotient, rest = *this;
  while (!rest.same(0)) {
    auto [above, numerator] = leading(rest);
    if (numerator % denominator ||
        !std::includes(above.begin(), above.end(), below.begin(), below.end()))
      return {};
    Product product;
    std::set_difference(above.begin(), above.end(), below.begin(), below.end(),
                        std::back_inserter(product));
    Size term = Polynomial::intern({{product, numerator / denominator}});
    quotient += term;
    rest = rest - term * divisor;
  }
  return quotient;
}

Size operator/(Size a, Size b) {
  if (!a.terms_ && !b.terms_) return floorDiv(a.constant_, b.constant_);
  if (auto exact = a.dividedExactly(b)) return *exact;
  if (!b.terms_)
    if (auto exact = (a - a.constant_).dividedExactly(b)) return *exact + Size(a.constant_) / b;
  return Polynomial::intern({{{Factor{-1, a, b}}, 1}});
}

Size::Parts Size::split() const {
  if (!terms_) return {};
  auto [product, coefficient] = std::pair<Product, int64_t>(*terms_->coefficients.begin());
  if (Size term = Polynomial::intern({{product, coefficient}}); !same(term))
    return {'+', {term, *this - term}};
  Factor last = product.back();
  product.pop_back();
  if (coefficient != 1 || !product.empty())
    return {'*', {Polynomial::intern({{{last}, 1}}), Polynomial::intern({{product, coefficient}})}};
  return last.symbol >= 0 ? Parts() : Parts{'/', {last.dividend, last.divisor}};
}

int Size::lastSymbol() const {
  int last = -1;
  for (const auto& [product, coefficient] : Polynomial::expand(*this))
    for (const Factor& factor : product)
      last = std::max(
          {last, factor.symbol, factor.dividend.lastSymbol(), factor.divisor.lastSymbol()});
  return last;
}

bool Size::isIncreasing() const {
  auto grows = [](const Factor& factor) {
    return factor.symbol >= 0 || (factor.dividend.isIncreasing() && factor.divisor.isConstant() &&
                                  factor.divisor.constant_ > 0);
  };
  return !terms_ || std::ranges::all_of(terms_->coefficients, [&](const auto& term) {
    return term.second > 0 && std::ranges::all_of(term.first, grows);
  });
}

int64_t Size::evaluateTerms(std::span<const int64_t> symbols) const {
  return Polynomial::evaluate(*this, [&](int symbol) { return symbols[symbol]; }) - constant_;
}

int64_t Size::evaluateExample() const {
  return Polynomial::evaluate(*this, [](int symbol) -> int64_t {
    if (currentScope && symbol < std::ssize(currentScope->examples_))
      return currentScope->examples_[symbol];
    return 1009 + 6 * int64_t(symbol);
  });
}

int64_t Size::pinned() const {
  int64_t value = example();
  if (terms_) decideEqual(*this, value);
  return value;
}

bool Size::decideEqual(Size a, Size b) {
  bool answer = a.example() == b.example();
  if (currentScope) currentScope->guards_.insert({a, b, false, answer});
  return answer;
}

bool Size::decideLess(Size a, Size b) {
  bool answer = a.example() < b.example();
  if (currentScope) currentScope->guards_.insert({a, b, true, answer});
  return answer;
}

std::string toString(Size size) {
  std::string text;
  if (size.terms_) {
    for (const auto& [product, coefficient] : size.terms_->coefficients) {
      text += coefficient == 1 ? "" : std::format("{}*", coefficient);
      for (const Factor& factor : product)
        text += factor.symbol >= 0 ? std::format("s{}*", factor.symbol)
                                   : std::format("({}/{})*", factor.dividend, factor.divisor);
      text.back() = '+';
    }
  }
  if (size.constant_ || text.empty()) return text + std::to_string(size.constant_);
  return text.substr(0, text.size() - 1);
}

namespace {

/// sum := product ('+' product)*;  product := factor ('*' factor)*;
/// factor := integer | 's' integer | '(' sum '/' sum ')'
struct SizeParser {
  std::string_view rest;

  bool take(char expected) {
    if (!rest.starts_with(expected)) return false;
    rest.remove_prefix(1);
    return true;
  }

  int64_t integer() {
    int64_t value = 0;
    auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), value);
    require(error == std::errc(), "expected an integer");
    rest.remove_prefix(end - rest.data());
    return value;
  }

  Size factor() {
    if (take('s')) {
      int64_t index = integer();
      require(index >= 0 && index < 1 << 16, "expected a symbol");
      return Size::symbol(int(index));
    }
    if (!take('(')) return integer();
    Size dividend = sum();
    require(take('/'), "expected '/'");
    Size divisor = sum();
    require(take(')') && !divisor.same(0), "expected a divisor");
    return dividend / divisor;
  }

  Size sum() {
    Size total;
    do {
      Size product = factor();
      while (take('*')) product *= factor();
      total += product;
    } while (take('+'));
    return total;
  }
};

}  // namespace

std::optional<Size> Size::parse(std::string_view text) {
  constexpr size_t kLongest = 1024;  // bounds the parser's recursion
  if (text.size() > kLongest) return {};
  SizeParser parser{text};
  try {
    Size size = parser.sum();
    if (parser.rest.empty()) return size;
  } catch (const Error&) {
    return {};
  }
  return {};
}

bool Guard::holds(std::span<const int64_t> symbols) const {
  int64_t a = left.evaluate(symbols), b = right.evaluate(symbols);
  return (isLess ? a < b : a == b) == answer;
}

bool Guard::operator<(const Guard& other) const {
  return std::tuple(left.identity(), right.identity(), isLess) <
         std::tuple(other.left.identity(), other.right.identity(), other.isLess);
}

static constexpr std::string_view kRelations[] = {" != ", " == ", " >= ", " < "};

std::string toString(const Guard& guard) {
  return std::format("{}{}{}", guard.left, kRelations[2 * guard.isLess + guard.answer],
                     guard.right);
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

std::optional<Size> SizeScope::newSymbol(int64_t example) {
  if (!currentScope) return {};
  currentScope->examples_.push_back(example);
  return Size::symbol(int(currentScope->examples_.size()) - 1);
}

SizeScope::SizeScope(std::vector<int64_t> examples)
    : examples_(std::move(examples)), outer_(currentScope) {
  currentScope = this;
}

SizeScope::~SizeScope() { currentScope = outer_; }

}  // namespace lazuli
