#include "support/size_rules.h"

#include <algorithm>
#include <ranges>

namespace lazuli {

std::optional<Condition> Condition::parse(std::string_view text) {
  Condition condition;
  for (auto part : std::views::split(text, std::string_view(" or "))) {
    std::optional<Guard> guard = Guard::parse({part.begin(), part.end()});
    if (!guard) return {};
    condition.alternatives.push_back(*guard);
  }
  return text.empty() ? std::nullopt : std::optional(condition);
}

bool Condition::holds(std::span<const int64_t> symbols) const {
  return std::ranges::any_of(alternatives, [&](const Guard& guard) {
    try {
      return guard.lastSymbol() < std::ssize(symbols) && guard.holds(symbols);
    } catch (const Error&) {
      return false;
    }
  });
}

void SizeRules::bind(Ints& symbols, std::string_view argument, const Shape& sizes,
                     std::span<const int64_t> shape) const {
  for (size_t dim = 0; dim < std::min(sizes.size(), shape.size()); ++dim) {
    if (sizes[dim].isConstant()) continue;
    int symbol = sizes[dim].lastSymbol();
    require(symbols.at(symbol) < 0 || symbols[symbol] == shape[dim],
            "{}.shape[{}] is {}, but should equal {}, which is {}", argument, dim, shape[dim],
            symbolNames[symbol], symbols[symbol]);
    symbols[symbol] = shape[dim];
  }
}

void SizeRules::check(std::span<const int64_t> symbols) const {
  for (const Condition& condition : conditions)
    if (!condition.holds(symbols)) fail("the module needs {}", explain(condition, symbols));
}

std::string SizeRules::explain(const Condition& broken, std::span<const int64_t> symbols) const {
  std::string rule, found;
  for (Guard guard : broken.alternatives) {
    // A long product that must not be 0, or must be above it, comes down to its factor that is 0.
    for (int i = 0; i < std::ssize(symbols) && guard.isLess == guard.answer; ++i)
      if (symbols[i] == 0 && (guard.left - guard.right).dividedExactly(Size::symbol(i)))
        guard = {Size::symbol(i), 0, /*isLess=*/false, /*answer=*/false};
    rule += (rule.empty() ? "" : " or ") + guard.inPython(symbolNames);
  }
  for (size_t i = 0; i < symbolNames.size(); ++i)
    if (const std::string& name = symbolNames[i]; !name.empty() && rule.find(name) != rule.npos)
      found += std::format("{} {} is {}", found.empty() ? ", but" : " and", name, symbols[i]);
  return rule + found;
}

}  // namespace lazuli
