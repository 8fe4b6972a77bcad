#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/IRMapping.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include "engine/engine.h"
#include "engine/trace.h"
#include "ir/attributes.h"
#include "ir/module.h"
#include "ir/prim.h"
#include "ir/torch.h"
#include "ops/builder/emission.h"
#include "ops/lower.h"

using namespace mlir;

namespace lazuli {
namespace {

using ops::Operand;
using ops::Tensor;

class Importer {
 public:
  Importer(const Trace& trace, const Bindings& bindings, ModuleOp module)
      : trace_(trace),
        binding_(bindings.begin()),
        wire_(trace.wiring.begin()),
        builder_(OpBuilder::atBlockEnd(module.getBody())),
        location_(builder_.getUnknownLoc()) {}

  void run() {
    auto function =
        builder_.create<func::FuncOp>(location_, "main", builder_.getFunctionType({}, {}));
    Block* block = function.addEntryBlock();
    builder_.setInsertionPointToEnd(block);
    for (Tensor input : trace_.inputs) {
      for (Size& extent : input.shape) extent = std::get<Size>((binding_++)->value());
      define(input, block->addArgument(typeOf(input), location_));
    }
    for (const TracedOp* call : trace_.calls) import(*call);
    SmallVector<Value> results;
    for (int output : trace_.outputs) results.push_back(values_[output].second);
    builder_.create<func::ReturnOp>(builder_.getUnknownLoc(), results);
    function.setType(
        builder_.getFunctionType(block->getArgumentTypes(), ValueRange(results).getTypes()));
    for (size_t i = 0; i < trace_.inputs.size(); ++i)
      if (const Shape& shape = values_[i].first.shape; !isConstant(shape))
        function.setArgAttr(i, attribute::kBoundSizes, prim::SizesAttr::of(context(), shape));
  }

 private:
  MLIRContext* context() { return builder_.getContext(); }
  Type typeOf(const Tensor& tensor) {
    return torch_ir::tensorType(context(), tensor.shape, tensor.dtype);
  }
  void define(const Tensor& tensor, Value value) {
    values_.emplace_back(Tensor(tensor.shape, tensor.dtype), value);
  }

  void import(const TracedOp& call) {
    location_ = builder_.getUnknownLoc();
    if (SourceLine at = call.source.caller; at.file)
      location_ = FileLineColLoc::get(context(), at.file, at.line, 0);
    if (call.op == &textCall()) return importText(*call.arguments[0].text());
    Operand::List arguments = call.arguments;
    SmallVector<Value> operands;
    for (auto [parameter, argument] : llvm::zip(call.op->parameters, arguments))
      operands.push_back(import(parameter, argument));
    // Inferred anew, since some sizes have become symbols.
    SizeScope::setOrigin(call.op->name);
    Operand::List results = (*call.op)(std::move(arguments));
    SizeScope::setOrigin({});
    SmallVector<Type> types;
    for (const Operand& result : results)
      types.push_back(result.tensor() ? typeOf(*result.tensor())
                                      : torch_ir::NothingType::get(context()));
    Operation* op = torch_ir::createOp(builder_, location_, call.op->name, operands, types);
    for (auto [result, value] : llvm::zip(results, op->getResults()))
      if (result.tensor()) define(*result.tensor(), value);
  }

  void importText(const std::string& text) {
    OwningOpRef<ModuleOp> parsed = parseSourceString<ModuleOp>(text, context());
    Block& body = cast<func::FuncOp>(parsed->getBody()->front()).front();
    body.walk([&](Operation* op) { op->setLoc(location_); });
    IRMapping mapping;
    for (BlockArgument argument : body.getArguments())
      mapping.map(argument, values_[*wire_++].second);
    for (Operation& op : body.without_terminator()) builder_.clone(op, mapping);
    for (Value result : body.back().getOperands()) {
      auto type = cast<torch_ir::ValueTensorType>(result.getType());
      define({toShape(type.getExtents().vec()), torchDTypeOfElement(type.getElement()).value()},
             mapping.lookup(result));
    }
  }

  /// Also brings `operand` into line with the bindings.
  Value import(const ops::Parameter& parameter, Operand& operand) {
    if (operand.isNone()) return constant({});
    if (operand.text()) return constant(builder_.getStringAttr(*operand.text()));
    if (operand.list()) return importList(parameter, *operand.list());
    Tensor& tensor = *operand.tensor();
    if (!tensor.number) {
      tensor = values_[*wire_].first;
      return values_[*wire_++].second;
    }
    if (TracedOp::kindOf(parameter, *tensor.number)) tensor.number = *binding_++;
    if (!tensor.number) {
      Type type = isFloat(tensor.dtype) ? Type(torch_ir::RealType::get(context()))
                                        : torch_ir::IntType::get(context());
      return builder_.getBlock()->addArgument(type, location_);
    }
    if (const auto* flag = std::get_if<bool>(&*tensor.number))
      return constant(builder_.getBoolAttr(*flag));
    if (const auto* real = std::get_if<double>(&*tensor.number))
      return constant(builder_.getF64FloatAttr(*real));
    Size size = std::get<Size>(*tensor.number);
    if (size.isConstant()) return constant(builder_.getI64IntegerAttr(size.example()));
    return torch_ir::createSymbolicSize(builder_, location_, size);
  }

  Value importList(const ops::Parameter& parameter, Operand::List& list) {
    SmallVector<Value> elements;
    for (Operand& element : list) elements.push_back(import(parameter, element));
    StringRef element = llvm::any_of(list, std::mem_fn(&Operand::isNone))     ? "optional<vtensor>"
                        : !parameter.isList && parameter.takesRunTimeNumber() ? "float"
                        : parameter.kind == ops::Parameter::Tensor            ? "vtensor"
                        : parameter.kind == ops::Parameter::Bool              ? "bool"
                        : parameter.kind == ops::Parameter::Float             ? "float"
                                                                              : "int";
    Type type = torch_ir::ListType::get(context(), element);
    return torch_ir::createOp(builder_, location_, "prim::ListConstruct", elements, type)
        ->getResult(0);
  }

  Value constant(Attribute attribute) {
    Value& value = constants_[attribute];
    if (!value) value = torch_ir::createConstant(builder_, location_, attribute);
    return value;
  }

  const Trace& trace_;
  Bindings::const_iterator binding_;
  std::vector<int>::const_iterator wire_;
  OpBuilder builder_;
  Location location_;
  std::vector<std::pair<Tensor, Value>> values_;
  DenseMap<Attribute, Value> constants_;
};

/// Lowering it also shows whether it has checks, and whether it is refused.
Operand::List resultsOfText(const Operand::List& arguments) {
  Module module;
  module.parse(*arguments[0].text());
  Trace().lower(module, engine()->kept());
  ops::Tensors results = ops::resultTypesOf(module.function());
  return {results.begin(), results.end()};
}

}  // namespace

const ops::OpDefinition& textCall() {
  static const ops::OpDefinition definition{
      "lazuli::text_call",
      {{ops::Parameter::String}, {ops::Parameter::Tensor, /*isList=*/true}},
      ops::Style::Plain,
      resultsOfText};
  return definition;
}

void Trace::import(const Bindings& bindings, Module& module) const {
  Importer(*this, bindings, module.op()).run();
}

void Trace::lower(Module& module, const ops::KeptOps& kept) const {
  module.transform([&](OpPassManager& passes) {
    passes.addPass(ops::createLowerTorchToPrim(ops::CheckLines::None, kept));
  });
}

}  // namespace lazuli
