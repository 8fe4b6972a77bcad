#include "engine/graph_cache.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "backends/prim_program.h"
#include "engine/quantized_sizes.h"
#include "ir/attributes.h"
#include "observe/counters.h"
#include "observe/dump.h"
#include "ops/builder/emission.h"
#include "support/switches.h"

namespace lazuli {
namespace {

GraphCache::Description describe(mlir::func::FuncOp lowered, std::string text) {
  unsigned count = lowered.getNumArguments();
  return {std::move(text), ops::resultTypesOf(lowered),
          count && lowered.getArgAttr(count - 1, attribute::kKey),
          lowered->hasAttr(attribute::kProbe)};
}

void requireFit(const std::vector<BufferPtr>& buffers, const GraphCache::Run& run) {
  require(buffers.size() == run.graph->results.size(), "the backend gave {} results, not {}",
          buffers.size(), run.graph->results.size());
  for (auto [number, buffer, type] : llvm::enumerate(buffers, run.graph->results)) {
    size_t bytes = byteWidth(type.dtype);
    for (Size extent : type.shape) bytes *= extent.evaluate(run.symbols);
    require(buffer && buffer->size() >= bytes, "the backend's result {} is smaller than {} bytes",
            number, bytes);
  }
}

}  // namespace

void GraphCache::forgetGraphs() {
  outlines_.clear();
  Families forgotten(kFamilies);
  std::lock_guard lock(mutex_);
  std::swap(families_, forgotten);
}

GraphCache::Run GraphCache::lastRun() const {
  std::lock_guard lock(mutex_);
  return lastRun_;
}

GraphCache::Outcome GraphCache::run(int device, const Graph& graph, std::vector<Argument> arguments,
                                    const Site& site) {
  Variables variables = graph.variables();
  std::shared_ptr<const Variant> variant = findOrCompile(graph, variables, site);
  Run run{variant->description, variant->specialization.symbolValues(variables)};
  {
    std::lock_guard lock(mutex_);
    lastRun_ = run;
  }
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variant->specialization.bindings[i]) continue;
    const auto* real = std::get_if<double>(&variables[i].value);
    arguments.push_back(real ? Argument(*real)
                             : Argument(std::get<Size>(variables[i].value).example()));
  }
  if (variant->description->takesKey) arguments.emplace_back(graph.key());
  Stopwatch stopwatch("Run");
  std::vector<BufferPtr> results = variant->executable->run(device, arguments, run.symbols);
  requireFit(results, run);
  return {std::move(run), std::move(results)};
}

std::shared_ptr<GraphCache::Family> GraphCache::familyOf(const Graph& graph) {
  Hash structure = graph.structure();
  std::optional<std::shared_ptr<Family>> evicted;
  std::lock_guard lock(mutex_);
  if (auto* known = families_.find(structure)) return *known;
  evicted = families_.makeRoom();
  return families_.insert(structure, std::make_shared<Family>());
}

std::shared_ptr<const GraphCache::Variants> GraphCache::variantsOf(const Family& family) const {
  std::lock_guard lock(mutex_);
  return family.variants;
}

std::shared_ptr<const GraphCache::Variant> GraphCache::findOrCompile(const Graph& graph,
                                                                     const Variables& variables,
                                                                     const Site& site) {
  std::shared_ptr<Family> family = familyOf(graph);
  auto find = [&]() -> std::shared_ptr<const Variant> {
    for (auto known = variantsOf(*family); const auto& variant : *known) {
      if (!variant->specialization.admits(variables)) continue;
      count("CachedCompile");
      return variant;
    }
    return nullptr;
  };
  if (auto known = find()) return known;
  std::lock_guard compiling(family->compiling);
  if (auto known = find()) return known;

  requireValidSwitches();
  Stopwatch stopwatch("Compile");
  count("UncachedCompile");
  Variants variants = *variantsOf(*family);
  logEvent(variants.empty() ? outlines_.explain(graph, site)
                            : explainMiss(variants.back()->specialization, graph, variables, site,
                                          !backend_->acceptsSymbolicSizes()));
  auto variant = std::make_shared<const Variant>(compile(
      graph, family->generalizer.learn(variables, backend_->acceptsSymbolicSizes()), variables));
  bool keepsMany =
      !backend_->acceptsSymbolicSizes() && variant->description->text.size() < kSmallText;
  if (variants.size() >= (keepsMany ? kSmallVariants : kVariants)) variants.erase(variants.begin());
  variants.push_back(variant);
  auto updated = std::make_shared<const Variants>(std::move(variants));
  std::lock_guard lock(mutex_);
  std::swap(family->variants, updated);
  return variant;
}

GraphCache::Variant GraphCache::compile(const Graph& graph, Specialization specialization,
                                        const Variables& variables) {
  Variant variant{std::move(specialization)};
  SizeScope scope(variant.specialization.symbolValues(variables));
  Module module;
  graph.import(variant.specialization.bindings, module);
  if (isDumped("torch")) dump("torch", module.text(/*withLocations=*/false));
  std::string text = module.text(/*withLocations=*/true);
  graph.lower(module, kept_);
  if (fixSizesOfQuantizedWeights(module.function(), graph.roles, variant.specialization.bindings))
    return compile(graph, std::move(variant.specialization), variables);
  if (isDumped("prim")) dump("prim", module.text(/*withLocations=*/false));
  variant.description = std::make_shared<Description>(describe(module.function(), std::move(text)));
  std::vector<ArgumentRole> roles = graph.roles;
  for (ArgumentRole& role : roles)
    if (variant.description->isProbe) role = {.stable = role.stable, .isNumber = role.isNumber};
  PrimProgram program(module, variant.description->text);
  variant.executable = backend_->compile(program, roles);
  variant.specialization.guards = scope.guards();
  variant.specialization.guardOrigins = scope.guardOrigins();
  return variant;
}

}  // namespace lazuli
