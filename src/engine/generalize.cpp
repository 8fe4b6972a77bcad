#include "engine/generalize.h"

#include <algorithm>
#include <bit>
#include <map>

namespace lazuli {
namespace {

constexpr size_t kExamplesKept = 6;
/// Sizes nearer to zero stay constants, since each changes what ops do. A negative size, such as a
/// shift, is the negative of a symbol.
constexpr int64_t kSmallestSymbol = 2;
/// With more sizes that move apart, as the pieces of a long `cat` do, their formulas would cost
/// more than compiling again.
constexpr size_t kMostSeries = 200;

int64_t integerOf(const Variable& variable) { return std::get<Size>(variable.value).example(); }

int64_t magnitudeOf(const Variable& variable) {
  return std::abs(std::max(integerOf(variable), -INT64_MAX));
}

bool identical(const ops::Number& a, const ops::Number& b) {
  if (const auto* real = std::get_if<double>(&a))
    return std::bit_cast<uint64_t>(*real) == std::bit_cast<uint64_t>(std::get<double>(b));
  return std::get<Size>(a).same(std::get<Size>(b));
}

/// A size's value in each example, from the newest.
using Series = Ints;
using Explained = std::map<Series, Size>;

/// `size` as a multiple of `basis`, or as `basis` plus a constant.
std::optional<Size> fitOne(const Series& size, const Series& basis, Size expression) {
  int64_t factor = basis[0] ? size[0] / basis[0] : 0, shift = size[0] - basis[0];
  if (std::ranges::equal(size, basis, [&](int64_t y, int64_t x) { return y == x * factor; }))
    return expression * factor;
  if (std::ranges::equal(size, basis, [&](int64_t y, int64_t x) { return y == x + shift; }))
    return expression + shift;
  return {};
}

std::optional<Size> fit(const Series& size, const Explained& known) {
  for (const auto& [series, expression] : known)
    if (auto found = fitOne(size, series, expression)) return found;
  for (const auto& [left, a] : known) {
    for (const auto& [right, b] : known) {
      const int64_t newest = (Size(left[0]) * right[0]).example();
      const bool mayDivide = newest > 0 && size[0] % newest == 0;
      if (!mayDivide && left[0] + right[0] != size[0]) continue;
      Series product = left, sum = left;
      for (size_t i = 0; i < left.size(); ++i) {
        product[i] = (Size(left[i]) * right[i]).example();
        sum[i] += right[i];
      }
      if (sum == size) return a + b;
      if (mayDivide)
        if (auto found = fitOne(size, product, a * b)) return found;
    }
  }
  return {};
}

}  // namespace

Ints Specialization::symbolValues(const Variables& variables) const {
  Ints values;
  for (size_t place : symbolPlaces) values.push_back(magnitudeOf(variables[place]));
  return values;
}

std::optional<size_t> Specialization::firstMisfit(const Variables& variables) const {
  Ints symbols = symbolValues(variables);
  for (size_t i = 0; i < variables.size(); ++i) {
    const std::optional<ops::Number>& bound = bindings[i];
    if (!bound) continue;
    const auto* size = std::get_if<Size>(&*bound);
    bool matches = size && !size->isConstant()
                       ? magnitudeOf(variables[i]) >= kSmallestSymbol &&
                             size->evaluate(symbols) == integerOf(variables[i])
                       : identical(*bound, variables[i].value);
    if (!matches) return i;
  }
  return {};
}

bool Specialization::admits(const Variables& variables) const {
  Ints symbols = symbolValues(variables);
  return !firstMisfit(variables) &&
         std::ranges::all_of(guards, [&](const Guard& guard) { return guard.holds(symbols); });
}

Specialization Generalizer::learn(const Variables& variables, bool allowSymbols) {
  changed_.resize(variables.size());
  examples_.insert(examples_.begin(), variables);
  if (examples_.size() > kExamplesKept) examples_.pop_back();

  Specialization result;
  std::map<Series, std::vector<size_t>> moving;  // ascending, so factors come before products
  std::map<Series, std::vector<size_t>> counts;
  for (size_t i = 0; i < variables.size(); ++i) {
    const auto& [kind, value] = variables[i];
    if (!identical(value, examples_.back()[i].value)) changed_[i] = true;
    bool isArgument = kind == Variable::RunTime || (kind == Variable::Scalar && changed_[i]);
    result.bindings.push_back(isArgument ? std::nullopt : std::optional(value));
    if (kind == Variable::RunTime || !std::holds_alternative<Size>(value) || !changed_[i] ||
        !allowSymbols || magnitudeOf(variables[i]) < kSmallestSymbol)
      continue;
    if (isArgument && integerOf(variables[i]) < 0) continue;
    Series series;
    for (const Variables& example : examples_) series.push_back(magnitudeOf(example[i]));
    (isArgument ? counts : moving)[series].push_back(i);
  }
  if (moving.size() > kMostSeries) return result;
  Explained known;
  for (const auto& [series, places] : moving) {
    std::optional<Size> expression = fit(series, known);
    if (!expression) {
      expression = Size::symbol(int(result.symbolPlaces.size()));
      result.symbolPlaces.push_back(places[0]);
    }
    known.emplace(series, *expression);
    auto bind = [&](size_t place) {
      result.bindings[place] = integerOf(variables[place]) < 0 ? -*expression : *expression;
    };
    std::ranges::for_each(places, bind);
    std::ranges::for_each(counts[series], bind);
  }
  return result;
}

}  // namespace lazuli
