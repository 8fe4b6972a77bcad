#include "engine/text_graph.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include "ir/attributes.h"
#include "ir/module.h"
#include "ir/prim.h"
#include "ir/torch.h"
#include "observe/counters.h"
#include "ops/lower.h"
#include "ops/registry.h"

using namespace mlir;

namespace lazuli {

/// The text with one set of arguments. Its variables are each tensor's sizes and window, each int,
/// and then the sizes that have been found to depend on the data.
class TextGraph::Invocation : public Graph {
 public:
  Invocation(const TextGraph& graph, const GraphCache& cache,
             const std::vector<TextArgument>& arguments, const std::function<int64_t()>& drawKey,
             const Site& site)
      : graph_(graph),
        cache_(cache),
        arguments_(arguments),
        drawKey_(drawKey),
        site_(site),
        hash_(graph.hash_) {
    for (const TextArgument& argument : arguments) {
      const auto* tensor = std::get_if<StoredTensor>(&argument);
      const ArgumentRole& role =
          roles.emplace_back(tensor ? tensor->role : ArgumentRole{.isNumber = true});
      hash_.add(argument.index()).add(role.stable).add(role.donatedTo).add(role.spent);
      if (const auto* integer = std::get_if<int64_t>(&argument)) addSize(*integer);
      if (!tensor) continue;
      hash_.add(uint64_t(tensor->dtype)).add(tensor->shape.size()).add(tensor->window.size());
      for (int64_t dim : tensor->order) hash_.add(dim);
      for (int64_t size : llvm::concat<const int64_t>(tensor->shape, tensor->window)) addSize(size);
    }
  }

  void addSize(int64_t size) { variables_.push_back({Variable::Size, Size(size)}); }

  Hash structure() const override { return Hash(hash_).add(variables_.size()); }
  Variables variables() const override { return variables_; }
  std::pair<std::string, Site> ownerOf(size_t) const override { return {"an input", site_}; }
  int64_t key() const override { return key_ ? *key_ : *(key_ = drawKey_()); }

  void import(const Bindings& bindings, Module& module) const override {
    module.parse(graph_.text_);
    func::FuncOp function = module.function();
    refuseDeclined(function);
    Builder builder(function);
    auto next = bindings.begin();
    auto take = [&](size_t count) {
      Shape sizes;
      while (count--) sizes.push_back(std::get<Size>((next++)->value()));
      return prim::SizesAttr::of(builder.getContext(), sizes);
    };
    SmallVector<DictionaryAttr> all, results;
    function.getAllResultAttrs(results);
    for (auto [argument, update] : llvm::zip(arguments_, graph_.updatedBy_)) {
      NamedAttrList attributes;
      if (std::holds_alternative<int64_t>(argument))
        attributes.set(attribute::kBoundSizes, take(1));
      if (const auto* tensor = std::get_if<StoredTensor>(&argument)) {
        attributes.set(attribute::kBoundSizes, take(tensor->shape.size()));
        if (!tensor->window.empty())
          attributes.set(attribute::kWindow, take(tensor->window.size()));
        if (!llvm::is_sorted(tensor->order)) {
          attributes.set(attribute::kOrder, builder.getDenseI64ArrayAttr(tensor->order));
          if (update >= 0) {
            NamedAttrList result(results[update]);
            result.set(attribute::kOrder, attributes.get(attribute::kOrder));
            results[update] = result.getDictionary(builder.getContext());
          }
        }
      }
      all.push_back(attributes.getDictionary(builder.getContext()));
    }
    function.setAllArgAttrs(all);
    function.setAllResultAttrs(results);
    function->setAttr(attribute::kDataSizes, take(bindings.end() - next));
  }

  void lower(Module& module, const ops::KeptOps& kept) const override {
    module.transform([&](OpPassManager& passes) {
      passes.addPass(graph_.lowering_ ? graph_.lowering_()
                                      : ops::createLowerTorchToPrim(ops::CheckLines::Full, kept));
    });
  }

 private:
  void refuseDeclined(func::FuncOp function) const {
    std::vector<std::string> culprits;
    function.walk([&](Operation* op) {
      auto node = dyn_cast<NameLoc>(op->getLoc());
      std::string name = torch_ir::schemaName(op);
      if (node && ops::findOp(name) && cache_.declines(name))
        culprits.push_back(node.getName().str());
    });
    if (!culprits.empty()) throw Refusal("the backend declines it", culprits);
  }

  const TextGraph& graph_;
  const GraphCache& cache_;
  const std::vector<TextArgument>& arguments_;
  const std::function<int64_t()>& drawKey_;
  Site site_;
  Hash hash_;
  Variables variables_;
  mutable std::optional<int64_t> key_;
};

TextGraph::TextGraph(std::string_view source, Lowering lowering) : lowering_(lowering) {
  Module module;
  module.parse(source);
  module.transform([](OpPassManager& passes) { passes.addPass(ops::createReturnMutations()); });
  func::FuncOp function = module.function();
  // Results that the text gives as pairs stay pairs.
  for (unsigned i = 0; i < function.getNumResults(); ++i)
    function.removeResultAttr(i, StringAttr::get(function.getContext(), attribute::kComplex));
  text_ = module.text(/*withLocations=*/true);
  hash_.add(text_);
  updatedBy_.assign(function.getNumArguments(), -1);
  for (unsigned i = 0; i < function.getNumResults(); ++i) {
    auto order = function.getResultAttrOfType<DenseI64ArrayAttr>(i, attribute::kOrder);
    resultOrders_.push_back(order ? order.asArrayRef().vec() : Ints());
    if (auto updated = function.getResultAttrOfType<IntegerAttr>(i, attribute::kUpdates))
      updatedBy_.at(updated.getValue().getLimitedValue()) = i;
  }
  function.walk([&](Operation* op) {
    std::string name = torch_ir::schemaName(op);
    if (!ops::findOp(name)) return;
    seesStorage_ |= name.starts_with("aten::as_strided") || name == "aten::sym_storage_offset";
    size_t start = name.find("::");
    ++counts_["lazy" + name.substr(start, name.find('.') - start)];
  });
}

std::vector<StoredTensor> TextGraph::run(GraphCache& cache, int device,
                                         const std::vector<TextArgument>& given,
                                         const std::function<int64_t()>& drawKey,
                                         const Site& site) const {
  require(given.size() == updatedBy_.size(), "the graph takes {} arguments, not {}",
          updatedBy_.size(), given.size());
  std::vector<Argument> arguments;
  for (const TextArgument& argument : given) {
    const auto* tensor = std::get_if<StoredTensor>(&argument);
    const auto* real = std::get_if<double>(&argument);
    arguments.push_back(tensor ? Argument(tensor->buffer)
                        : real ? Argument(*real)
                               : Argument(std::get<int64_t>(argument)));
  }
  Invocation invocation(*this, cache, given, drawKey, site);
  GraphCache::Outcome outcome = cache.run(device, invocation, arguments, site);
  while (outcome.run.graph->isProbe) {
    int64_t size = 0;
    outcome.results[0]->read(0, std::as_writable_bytes(std::span(&size, 1)));
    invocation.addSize(size);
    count("CutAtDataDependentSize");
    logEvent({"cut", "a size depends on the data", site});
    outcome = cache.run(device, invocation, arguments, site);
  }
  for (const auto& [name, amount] : counts_) count(name, amount);

  std::vector<Ints> orders = resultOrders_;
  for (auto [argument, update] : llvm::zip(given, updatedBy_))
    if (const auto* tensor = std::get_if<StoredTensor>(&argument); tensor && update >= 0)
      orders[update] = tensor->order;
  std::vector<StoredTensor> results;
  for (auto [buffer, type, order] :
       llvm::zip(outcome.results, outcome.run.graph->results, orders)) {
    if (order.empty()) order = range(0, type.rank());
    Ints shape = evaluate(type.shape, outcome.run.symbols);
    results.push_back({buffer, type.dtype, permuted(shape, inversePermutation(order)), order});
  }
  return results;
}

void substituteSymbols(Module& module, const Ints& symbols) {
  func::FuncOp function = module.function();
  OpBuilder builder(function.getBody());
  auto integer = [&](Location location, Size size) {
    return torch_ir::createConstant(builder, location,
                                    builder.getI64IntegerAttr(size.evaluate(symbols)));
  };
  llvm::BitVector bound(function.getNumArguments());
  for (BlockArgument argument : function.getArguments()) {
    auto sizes =
        function.getArgAttrOfType<prim::SizesAttr>(argument.getArgNumber(), attribute::kBoundSizes);
    if (!sizes) continue;
    if (auto type = dyn_cast<torch_ir::ValueTensorType>(argument.getType())) {
      argument.setType(torch_ir::ValueTensorType::get(
          builder.getContext(), evaluate(sizes.shape(), symbols), type.getElement()));
    } else if (isa<torch_ir::IntType>(argument.getType())) {
      argument.replaceAllUsesWith(integer(argument.getLoc(), sizes.shape()[0]));
      bound.set(argument.getArgNumber());
    }
  }
  for (Operation& op : llvm::make_early_inc_range(function.getOps())) {
    if (!torch_ir::is(&op, "torch.constant.size")) continue;
    op.getResult(0).replaceAllUsesWith(integer(
        op.getLoc(), Size::parse(op.getAttrOfType<StringAttr>("value").getValue()).value()));
    op.erase();
  }
  function.front().eraseArguments(bound);
  function.removeArgAttrsAttr();
  function.removeResAttrsAttr();
  function->removeAttr(attribute::kDataSizes);
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           function.front().back().getOperandTypes()));
}

}  // namespace lazuli
