#include "backends/cpu/build/covering_plans.h"

#include <mlir/IR/OwningOpRef.h>

#include <random>

namespace lazuli::cpu {
namespace {

PlannedFunction planAt(mlir::func::FuncOp function, std::span<const ArgumentRole> roles,
                       const PlanOptions& options, const SizeSpace& space, const Ints& point) {
  SizeScope scope(point, space.ranges);
  mlir::OwningOpRef<mlir::func::FuncOp> copy = function.clone();
  PlannedFunction planned = plan(*copy, roles, options);
  std::erase_if(planned.plan.guards, std::not_fn(restrictsPlan));
  return planned;
}

std::set<int> guardedSymbols(const std::vector<PlannedFunction>& plans) {
  std::set<int> symbols;
  for (const PlannedFunction& each : plans)
    for (const Guard& guard : each.plan.guards)
      (guard.left - guard.right)
          .fold<int>([](int64_t) { return 0; },
                     [&](int symbol) { return *symbols.insert(symbol).first; },
                     [](auto&&...) { return 0; });
  return symbols;
}

/// Tries the sizes at which guards tend to change. It prefers a point with few of 0 and 1, since a
/// plan for that serves more sizes.
std::optional<Ints> findUncovered(const std::vector<PlannedFunction>& plans, const SizeSpace& space,
                                  const std::set<Ints>& tried) {
  constexpr int kSamples = 1000;
  constexpr std::array<int64_t, 24> kSizes{0,  0,  0,   0,   0,   0,    1,    1,
                                           2,  3,  4,   5,   8,   15,   16,   32,
                                           33, 64, 128, 224, 512, 1024, 4096, 1 << 20};
  const std::set<int> symbols = guardedSymbols(plans);
  auto narrowness = [](const Ints& point) {
    return std::pair(llvm::count(point, 0), llvm::count(point, 1));
  };
  std::mt19937 random;
  std::optional<Ints> best;
  for (int i = 0; i < kSamples && !symbols.empty(); ++i) {
    Ints point = space.examples;
    for (int symbol : symbols) {
      const auto [low, high] = space.ranges[symbol];
      const int64_t size = i % 8 ? kSizes[random() % kSizes.size()] : 0;
      if (i == 0 || random() % 3) point[symbol] = int64_t(std::clamp(double(size), low, high));
    }
    auto holds = [&](const Condition& condition) { return condition.holds(point); };
    auto takesPoint = [&](const PlannedFunction& each) {
      return llvm::all_of(each.plan.guards, [&](const Guard& guard) { return holds({{guard}}); });
    };
    if ((!best || narrowness(point) < narrowness(*best)) && !tried.contains(point) &&
        llvm::all_of(space.conditions, holds) && llvm::none_of(plans, takesPoint))
      best = std::move(point);
  }
  return best;
}

}  // namespace

bool restrictsPlan(const Guard& guard) {
  return (guard.isLess || guard.answer) && !guard.followsFromRanges();
}

std::vector<PlannedFunction> planForAllSizes(mlir::func::FuncOp function,
                                             std::span<const ArgumentRole> roles,
                                             const PlanOptions& options, const SizeSpace& space) {
  constexpr size_t kMostTries = 32;
  std::vector<PlannedFunction> plans;
  plans.push_back(planAt(function, roles, options, space, space.examples));
  for (std::set<Ints> tried; tried.size() < kMostTries;) {
    std::optional<Ints> point = findUncovered(plans, space, tried);
    if (!point) break;
    tried.insert(*point);
    try {
      plans.push_back(planAt(function, roles, options, space, *point));
    } catch (const Error&) {
      // The function has no meaning there, and a run with such sizes is refused.
    }
  }
  return plans;
}

}  // namespace lazuli::cpu
