#include "backend/graph_cache.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>
#include <mlir/Transforms/Passes.h>

#include "backend/counters.h"
#include "backend/prim_program.h"
#include "ir/attributes.h"
#include "ops/builder/emission.h"
#include "support/switches.h"

namespace lazuli {
namespace {

/// Why the latest compiled form of a graph does not serve.
Event explainMiss(const Specialization& latest, const Graph& graph, const Variables& variables,
                  const Site& site) {
  std::optional<size_t> place = latest.firstMisfit(variables);
  if (!place) return {"compile", "a size left the range that was compiled for", site};
  auto [owner, source] = graph.ownerOf(*place);
  bool isSize = variables[*place].kind == Variable::Size;
  return {"compile", std::format("a new {} in {}", isSize ? "size" : "scalar", owner), source};
}

GraphCache::Description describe(mlir::func::FuncOp lowered, std::string text) {
  unsigned count = lowered.getNumArguments();
  GraphCache::Description description{std::move(text),
                                      {},
                                      count && lowered.getArgAttr(count - 1, attribute::kKey),
                                      lowered->hasAttr(attribute::kProbe)};
  for (mlir::Value value : lowered.front().back().getOperands()) {
    ops::Tensor result = ops::fromValue(value);
    description.results.emplace_back(result.shape, result.dtype);
  }
  return description;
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

void GraphCache::requireIdle() const {
  require(!isBusy_,
          "a backend cannot itself use the lazy device, set_backend or Lazuli's "
          "torch.compile");
}

std::vector<BufferPtr> GraphCache::run(int device, const Graph& graph,
                                       std::vector<Argument> arguments, const Site& site) {
  requireIdle();
  llvm::SaveAndRestore busy(isBusy_, true);
  Variables variables = graph.variables();
  Variant& variant = findOrCompile(graph, variables, site);
  lastRun_ = {variant.description, variant.specialization.symbolValues(variables)};
  for (size_t i = 0; i < variables.size(); ++i) {
    if (variant.specialization.bindings[i]) continue;
    const auto* real = std::get_if<double>(&variables[i].value);
    arguments.push_back(real ? Argument(*real)
                             : Argument(std::get<Size>(variables[i].value).example()));
  }
  if (variant.description->takesKey) arguments.emplace_back(graph.key());
  Stopwatch stopwatch("Run");
  std::vector<BufferPtr> results = variant.executable->run(device, arguments, lastRun_.symbols);
  requireFit(results, lastRun_);
  return results;
}

GraphCache::Variant& GraphCache::findOrCompile(const Graph& graph, const Variables& variables,
                                               const Site& site) {
  Hash structure = graph.structure();
  Family* family = families_.find(structure);
  if (!family) family = &families_.insert(structure, {});
  for (Variant& variant : family->variants) {
    if (!variant.specialization.admits(variables)) continue;
    count("CachedCompile");
    return variant;
  }

  requireValidSwitches();
  Stopwatch stopwatch("Compile");
  count("UncachedCompile");
  logEvent(family->variants.empty()
               ? Event{"compile", "a new graph", site}
               : explainMiss(family->variants.back().specialization, graph, variables, site));
  Variant variant{family->generalizer.learn(variables, backend_->acceptsSymbolicSizes())};
  SizeScope scope(variant.specialization.symbolValues(variables));
  Module module;
  graph.import(variant.specialization.bindings, module);
  std::string text = module.text(/*withLocations=*/true);
  graph.lower(module);
  module.transform([](mlir::OpPassManager& passes) {
    passes.addPass(mlir::createCSEPass());
    passes.addPass(mlir::createCanonicalizerPass());
  });
  variant.description = std::make_shared<Description>(describe(module.function(), std::move(text)));
  std::vector<ArgumentRole> roles = graph.roles;
  for (ArgumentRole& role : roles)
    if (variant.description->isProbe) role = {role.stable};
  PrimProgram program(module, variant.description->text);
  variant.executable = backend_->compile(program, roles);
  variant.specialization.guards = scope.guards();
  if (family->variants.size() == kVariants) family->variants.erase(family->variants.begin());
  return family->variants.emplace_back(std::move(variant));
}

}  // namespace lazuli
