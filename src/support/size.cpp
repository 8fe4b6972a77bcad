#include "support/size.h"

#include <algorithm>
#include <mutex>

#include "support/polynomial.h"

namespace lazuli {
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

Coefficients Polynomial::expand(Size size) {
  Coefficients result = size.terms_ ? size.terms_->coefficients : Coefficients();
  if (size.constant_) result[{}] = size.constant_;
  return result;
}

Size Polynomial::intern(Coefficients coefficients) {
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
int64_t Polynomial::evaluate(Size size, const Lookup& lookup) {
  if (!size.terms_) return size.constant_;
  uint64_t sum = size.constant_;  // may wrap around
  for (const auto& [product, coefficient] : size.terms_->coefficients) {
    uint64_t term = coefficient;
    for (const Factor& factor : product) {
      if (factor.kind == Factor::Symbol) {
        term *= lookup(factor.symbol);
        continue;
      }
      int64_t left = evaluate(factor.left, lookup), right = evaluate(factor.right, lookup);
      term *= factor.kind == Factor::Quotient ? floorDiv(left, right) : std::max(left, right);
    }
    sum += term;
  }
  return int64_t(sum);
}

Size Size::symbol(int index) { return Polynomial::of({Factor::Symbol, index}); }

Size Size::add(Size a, Size b) {
  if (!a.terms_ || !b.terms_) {
    Size sum = Size(a.constant_) + b.constant_;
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
      Factors product;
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
    Factors product;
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
  // An export must refuse the sizes for which the divisor is zero.
  if (currentScope && currentScope->isExport_) require(b != 0, "a size is divided by zero");
  return Polynomial::of({Factor::Quotient, -1, a, b});
}

Size Size::maximum(Size a, Size b) {
  if (a.terms_ == b.terms_) return a < b ? b : a;
  // One spelling for all that differ by a constant or in their order.
  if (b.terms_ < a.terms_) std::swap(a, b);
  return Polynomial::of({Factor::Maximum, -1, b - a.constant_, a - a.constant_}) + a.constant_;
}

Size larger(Size a, Size b) {
  if (!currentScope || !currentScope->isExport_) return a < b ? b : a;
  Size::Range lead = (a - b).range(currentScope->usualRanges_);
  if (lead.low >= 0) return a < b ? b : a;
  if (lead.high <= 0) return b < a ? a : b;
  return Size::maximum(a, b);
}

Size::Range Size::range() const {
  return range(currentScope ? std::span<const Range>(currentScope->ranges_)
                            : std::span<const Range>());
}

Size::Parts Size::split() const {
  if (!terms_) return {};
  auto [product, coefficient] = std::pair<Factors, int64_t>(*terms_->coefficients.begin());
  if (Size term = Polynomial::intern({{product, coefficient}}); !same(term))
    return {'+', {term, *this - term}};
  Factor last = product.back();
  product.pop_back();
  if (coefficient != 1 || !product.empty())
    return {'*', {Polynomial::of(last), Polynomial::intern({{product, coefficient}})}};
  if (last.kind == Factor::Symbol) return {};
  return {last.kind == Factor::Quotient ? '/' : 'm', {last.left, last.right}};
}

int Size::lastSymbol() const {
  int last = -1;
  for (const auto& [product, coefficient] : Polynomial::expand(*this))
    for (const Factor& factor : product)
      last = std::max({last, factor.symbol, factor.left.lastSymbol(), factor.right.lastSymbol()});
  return last;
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
  if (currentScope) currentScope->demand({a, b, false, answer});
  return answer;
}

bool Size::decideLess(Size a, Size b) {
  bool answer = a.example() < b.example();
  if (currentScope) currentScope->demand({a, b, true, answer});
  return answer;
}

bool Guard::holds(std::span<const int64_t> symbols) const {
  int64_t a = left.evaluate(symbols), b = right.evaluate(symbols);
  return (isLess ? a < b : a == b) == answer;
}

bool Guard::followsFromRanges() const {
  Size::Range lead = (left - right).range();
  if (isLess) return answer ? lead.high < 0 : lead.low >= 0;
  return answer ? lead.low == 0 && lead.high == 0 : lead.low > 0 || lead.high < 0;
}

bool Guard::operator<(const Guard& other) const {
  return std::tuple(left.identity(), right.identity(), isLess) <
         std::tuple(other.left.identity(), other.right.identity(), other.isLess);
}

std::vector<Guard> SizeScope::currentGuards() {
  if (!currentScope) return {};
  return {currentScope->guards_.begin(), currentScope->guards_.end()};
}

void SizeScope::setOrigin(std::string_view op) {
  if (currentScope) currentScope->origin_ = op;
}

void SizeScope::demand(const Guard& guard) {
  if (guards_.insert(guard).second && !origin_.empty()) guardOrigins_.emplace(guard, origin_);
}

std::optional<Size> SizeScope::newSymbol(int64_t example, Size::Range range) {
  if (!currentScope) return {};
  currentScope->examples_.push_back(example);
  currentScope->ranges_.push_back(range);
  currentScope->usualRanges_.push_back(range);
  return Size::symbol(int(currentScope->examples_.size()) - 1);
}

SizeScope::SizeScope(std::vector<int64_t> examples)
    : examples_(std::move(examples)), ranges_(examples_.size()), outer_(currentScope) {
  currentScope = this;
}

SizeScope::SizeScope(std::vector<int64_t> examples, std::vector<Size::Range> ranges)
    : SizeScope(std::move(examples)) {
  isExport_ = true;
  usualRanges_ = ranges_ = std::move(ranges);
  for (Size::Range& range : usualRanges_) range.low = std::clamp(2.0, range.low, range.high);
}

SizeScope::~SizeScope() { currentScope = outer_; }

}  // namespace lazuli
