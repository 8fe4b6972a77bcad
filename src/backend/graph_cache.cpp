#include "backend/graph_cache.h"

#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include "backend/counters.h"
#include "backend/module.h"
#include "ops/lower.h"

namespace lazuli {

namespace {

/// Why the latest compiled form of a graph does not serve.
Event explainMiss(const Specialization& latest, const Trace& trace, const Variables& variables,
                  const Site& site) {
  std::optional<size_t> place = latest.firstMisfit(variables);
  if (!place) return {"compile", "a size left the range that was compiled for", site};
  const Call& call = trace.callWith(*place);
  bool isSize = variables[*place].kind == Call::Variable::Size;
  return {"compile", std::format("a new {} in {}", isSize ? "size" : "scalar", call.op->name),
          call.source};
}

}  // namespace

std::vector<BufferPtr> GraphCache::run(int device, const Trace& trace,
                                       std::span<const BufferPtr> inputs, const Site& site) {
  Variables variables = trace.variables();
  Variant& variant = findOrCompile(trace, variables, site);
  lastGraph_ = variant.text;
  std::vector<Argument> arguments(inputs.begin(), inputs.end());
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variant.specialization.bindings[i]) continue;
    const auto* real = std::get_if<double>(&variables[i].value);
    arguments.push_back(real ? Argument(*real)
                             : Argument(std::get<Size>(variables[i].value).example()));
  }
  Stopwatch stopwatch("RunMicroseconds");
  return variant.executable->run(device, arguments, variant.specialization.symbolValues(variables));
}

GraphCache::Variant& GraphCache::findOrCompile(const Trace& trace, const Variables& variables,
                                               const Site& site) {
  Hash structure = trace.structure();
  Family* family = families_.find(structure);
  if (!family) family = &families_.insert(structure, {});
  for (Variant& variant : family->variants) {
    if (!variant.specialization.admits(variables)) continue;
    count("CachedCompile");
    return variant;
  }

  Stopwatch stopwatch("CompileMicroseconds");
  count("UncachedCompile");
  logEvent(family->variants.empty()
               ? Event{"compile", "a new graph", site}
               : explainMiss(family->variants.back().specialization, trace, variables, site));
  Variant variant{family->generalizer.learn(variables, backend_.acceptsSymbolicSizes())};
  SizeScope scope(variant.specialization.symbolValues(variables));
  Module module;
  importTrace(trace, variant.specialization.bindings, module);
  variant.text = std::make_shared<std::string>(module.text(/*withLocations=*/true));
  module.transform([](mlir::OpPassManager& passes) {
    passes.addPass(ops::createLowerTorchToPrim());
    passes.addPass(mlir::createCSEPass());
    passes.addPass(mlir::createCanonicalizerPass());
  });
  variant.executable = backend_.compile(module, trace.roles);
  variant.specialization.guards = scope.guards();
  if (family->variants.size() == kVariants) family->variants.erase(family->variants.begin());
  return family->variants.emplace_back(std::move(variant));
}

}  // namespace lazuli
