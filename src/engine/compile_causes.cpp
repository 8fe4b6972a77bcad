#include "engine/compile_causes.h"

namespace lazuli {
namespace {

Event explainBrokenGuard(const Specialization& latest, const Variables& variables,
                         const Site& site) {
  Ints symbols = latest.symbolValues(variables);
  for (const auto& [guard, op] : latest.guardOrigins)
    if (!guard.holds(symbols))
      return {"compile", std::format("a size takes another path in {}", op), site};
  return {"compile", "a size left the range that was compiled for", site};
}

}  // namespace

Event explainMiss(const Specialization& latest, const Graph& graph, const Variables& variables,
                  const Site& site, bool isExact) {
  std::optional<size_t> place = latest.firstMisfit(variables);
  if (!place) return explainBrokenGuard(latest, variables, site);
  auto [owner, source] = graph.ownerOf(*place);
  bool isSize = variables[*place].kind == Variable::Size;
  if (isSize && isExact)
    logEvent(
        {"size", std::format("{} {}", owner, std::get<Size>(variables[*place].value)), source});
  return {"compile", std::format("a new {} in {}", isSize ? "size" : "scalar", owner), source};
}

Event KnownOutlines::explain(const Graph& graph, const Site& site) {
  std::vector<Graph::Call> calls = graph.outline();
  Hash ops;
  std::vector<Hash> structures;
  for (const Graph::Call& call : calls) {
    ops.add(call.op);
    structures.push_back(call.structure);
  }
  Event cause{"compile", "a new graph", site};
  std::lock_guard lock(mutex_);
  if (const std::vector<Hash>* earlier = structures_.find(ops)) {
    size_t first = std::ranges::mismatch(structures, *earlier).in1 - structures.begin();
    if (first < calls.size())
      cause = {"compile", std::format("a new setting in {}", calls[first].op), calls[first].source};
  }
  structures_.insert(ops, std::move(structures));
  return cause;
}

void KnownOutlines::clear() {
  std::lock_guard lock(mutex_);
  structures_.clear();
}

}  // namespace lazuli
