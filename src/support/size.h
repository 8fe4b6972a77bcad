#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.h"

namespace lazuli {

/// An integer that is a number or a polynomial in symbols, such as `2*s0*s1 + 3`.
///
/// Code treats a Size like an int. A comparison that the polynomials do not settle is answered
/// from the example values of the current `SizeScope`, which keeps the answer as a guard:
///
///     SizeScope scope({7});               // s0 is 7 in the example
///     if (Size::symbol(0) == 1) ...       // false, and the scope now demands s0 != 1
///
/// What was compiled under a scope is right for all symbol values that pass its guards. Use `same`
/// and `example` for choices that only affect speed, since they leave no guard.
class Size {
 public:
  struct Terms;
  /// By default it is wider than any size.
  struct Range {
    double low = -0x1p80, high = 0x1p80;
  };

  Size(int64_t value = 0) : constant_(value) {}
  Size(std::floating_point auto) = delete;
  static Size symbol(int index);
  /// Reads what `toString` writes.
  static std::optional<Size> parse(std::string_view text);

  bool isConstant() const { return !terms_; }
  /// Whether the two are equal for all values of the symbols.
  bool same(Size other) const { return constant_ == other.constant_ && terms_ == other.terms_; }
  int64_t evaluate(std::span<const int64_t> symbols) const {
    return terms_ ? constant_ + evaluateTerms(symbols) : constant_;
  }
  int64_t example() const { return terms_ ? evaluateExample() : constant_; }
  /// The example's value, with a guard that pins it.
  int64_t pinned() const;
  /// The highest number of a symbol in it, or -1.
  int lastSymbol() const;
  /// It lies within this if each symbol lies within its own.
  Range range(std::span<const Range> symbols) const;
  /// The same for the ranges of the current scope.
  Range range() const;
  /// Works it out in any kind of number. `combine` gets '+', '*', '/' or, for a maximum, 'm'; two
  /// of those numbers; and the sizes that they stand for.
  template <typename T>
  T fold(const auto& constant, const auto& symbol, const auto& combine) const {
    Parts parts = split();
    if (!parts.operation) return terms_ ? symbol(lastSymbol()) : constant(constant_);
    T left = parts.operands[0].fold<T>(constant, symbol, combine);
    T right = parts.operands[1].fold<T>(constant, symbol, combine);
    return combine(parts.operation, left, right, std::span<const Size>(parts.operands));
  }
  /// The quotient, if `divisor` divides this for all values of the symbols.
  std::optional<Size> dividedExactly(Size divisor) const;
  /// A formula, which leaves no guard.
  static Size maximum(Size a, Size b);
  /// A total order that leaves no guard, for use as a key.
  std::pair<int64_t, uintptr_t> identity() const { return {constant_, uintptr_t(terms_)}; }

  friend Size operator+(Size a, Size b) {
    return a.terms_ || b.terms_ ? add(a, b) : Size(int64_t(uint64_t(a.constant_) + b.constant_));
  }
  friend Size operator*(Size a, Size b) {
    return a.terms_ || b.terms_ ? multiply(a, b)
                                : Size(int64_t(uint64_t(a.constant_) * b.constant_));
  }
  friend Size operator-(Size a) { return a * -1; }
  friend Size operator-(Size a, Size b) { return a + -b; }
  /// Rounds towards negative infinity.
  friend Size operator/(Size a, Size b);
  friend Size operator%(Size a, Size b) { return a - a / b * b; }
  Size& operator+=(Size other) { return *this = *this + other; }
  Size& operator*=(Size other) { return *this = *this * other; }

  friend bool operator==(Size a, Size b) {
    return a.terms_ == b.terms_ ? a.constant_ == b.constant_ : decideEqual(a, b);
  }
  friend bool operator<(Size a, Size b) {
    return a.terms_ == b.terms_ ? a.constant_ < b.constant_ : decideLess(a, b);
  }
  friend bool operator>(Size a, Size b) { return b < a; }
  friend bool operator<=(Size a, Size b) { return !(b < a); }
  friend bool operator>=(Size a, Size b) { return !(a < b); }
  friend std::string toString(Size size);

 private:
  friend struct Polynomial;
  struct Parts {
    char operation = 0;  // none for a number or a lone symbol
    std::vector<Size> operands;
  };
  Parts split() const;
  static Size add(Size a, Size b);
  static Size multiply(Size a, Size b);
  static bool decideEqual(Size a, Size b);
  static bool decideLess(Size a, Size b);
  int64_t evaluateTerms(std::span<const int64_t> symbols) const;
  int64_t evaluateExample() const;

  int64_t constant_;
  const Terms* terms_ = nullptr;  // Interned, so equal polynomials have equal pointers.
};

inline Size ceilDiv(Size a, Size b) { return (a + b - 1) / b; }

/// These compare, and so leave a guard. But an export cannot compile again when a guard fails, so
/// where it could well go either way they give a formula.
Size larger(Size a, Size b);
inline Size smaller(Size a, Size b) { return -larger(-a, -b); }

/// For a shortcut that only an empty tensor may take, but need not. Only a yes leaves a guard.
inline bool isKnownZero(Size size) { return size.example() == 0 && size == 0; }

/// The answer that a comparison of sizes gave.
struct Guard {
  Size left, right;
  bool isLess;  // `left < right`, or else `left == right`
  bool answer;

  bool holds(std::span<const int64_t> symbols) const;
  int lastSymbol() const { return std::max(left.lastSymbol(), right.lastSymbol()); }
  /// Whether it holds wherever the symbols are within the ranges of the current scope.
  bool followsFromRanges() const;
  bool operator<(const Guard& other) const;
  /// Reads what `toString` writes, such as `2*s0 >= 5`.
  static std::optional<Guard> parse(std::string_view text);
  friend std::string toString(const Guard& guard);
  /// As a user would write it, given a name for each symbol: `x.shape[0] % 4 == 0`.
  std::string inPython(std::span<const std::string> names) const;
};

/// The example values of the symbols on this thread, and the guards that were drawn from them.
/// A symbol with no example stands for a large size that is unlike any other.
class SizeScope {
 public:
  explicit SizeScope(std::vector<int64_t> examples = {});
  /// For an export, whose symbols have ranges.
  SizeScope(std::vector<int64_t> examples, std::vector<Size::Range> ranges);
  ~SizeScope();
  SizeScope(const SizeScope&) = delete;
  SizeScope& operator=(const SizeScope&) = delete;

  /// A symbol that the current scope did not have. Empty if there is no scope.
  static std::optional<Size> newSymbol(int64_t example, Size::Range range);
  /// None if there is no scope.
  static std::vector<Guard> currentGuards();

  /// The op that first drew each guard, for those that an op drew.
  using GuardOrigins = std::map<Guard, std::string_view>;
  /// Names the op that draws the guards from now on, or none. The name must live for ever.
  static void setOrigin(std::string_view op);

  const GuardOrigins& guardOrigins() const { return guardOrigins_; }
  const std::set<Guard>& guards() const { return guards_; }
  void demand(const Guard& guard);
  const std::vector<int64_t>& examples() const { return examples_; }
  const std::vector<Size::Range>& ranges() const { return ranges_; }

 private:
  friend class Size;
  friend Size larger(Size a, Size b);
  friend Size operator/(Size a, Size b);
  std::vector<int64_t> examples_;
  bool isExport_ = false;
  /// The second has the arguments' sizes from 2, which is all that PyTorch traces for.
  std::vector<Size::Range> ranges_, usualRanges_;
  std::set<Guard> guards_;
  std::string_view origin_;
  GuardOrigins guardOrigins_;
  SizeScope* outer_;
};

}  // namespace lazuli

template <>
struct std::formatter<lazuli::Size> : lazuli::ToStringFormatter<lazuli::Size> {};
