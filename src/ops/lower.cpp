#include "ops/lower.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>

#include "ir/prim.h"
#include "ir/torch.h"
#include "ops/builder/emission.h"
#include "ops/registry.h"

using namespace mlir;

namespace lazuli::ops {
namespace {

bool isStructural(Operation* op) {
  StringRef name = op->getName().getStringRef();
  return isa<func::ReturnOp>(op) || name.starts_with(torch_ir::kConstantPrefix) ||
         name == torch_ir::kListConstruct || name == torch_ir::kListUnpack;
}

Operand constantOf(Operation* op) {
  Attribute value = op->getAttr("value");
  if (auto flag = dyn_cast_or_null<BoolAttr>(value)) return Tensor(flag.getValue());
  if (auto integer = dyn_cast_or_null<IntegerAttr>(value))
    return Tensor(integer.getValue().getSExtValue());
  if (auto real = dyn_cast_or_null<FloatAttr>(value)) return Tensor(real.getValueAsDouble());
  auto text = dyn_cast_or_null<StringAttr>(value);
  if (!text) return {};
  if (!llvm::any_of(op->getResultTypes(), llvm::IsaPred<torch_ir::IntType>))
    return Operand(text.str());
  std::optional<Size> size = Size::parse(text.getValue());
  require(size.has_value(), "holds a malformed size");
  return Tensor(*size);
}

void checkDeclaredType(const Operand& result, Type declared) {
  auto type = dyn_cast<torch_ir::ValueTensorType>(declared);
  if (!type) return;
  const Tensor* tensor = result.tensor();
  require(tensor, "gives no tensor where one is declared");
  auto agrees = [](int64_t extent, Size size) {
    return ShapedType::isDynamic(extent) || size == extent;
  };
  require(dtypeOfElement(type.getElement()) == tensor->dtype &&
              std::ranges::equal(type.getExtents(), tensor->shape, agrees),
          "gives {} of shape {}, which is not the declared type", tensor->dtype, tensor->shape);
}

class FunctionLowering {
 public:
  explicit FunctionLowering(func::FuncOp function)
      : function_(function), builder_(function.getContext()), emission_(builder_) {
    builder_.setInsertionPointToEnd(block_.get());
  }

  LogicalResult run() {
    Operation* at = function_;
    try {
      require(function_.getBody().hasOneBlock(), "needs a body of one block");
      for (BlockArgument argument : function_.getArguments())
        values_[argument] = addArgument(argument);
      for (Operation& op : function_.front()) lower(at = &op);
    } catch (const Error& error) {
      return at->emitOpError(error.what());
    }
    function_.setType(
        builder_.getFunctionType(block_->getArgumentTypes(), block_->back().getOperandTypes()));
    function_.removeArgAttrsAttr();
    function_.front().erase();
    function_.getBody().push_back(block_.release());
    return success();
  }

 private:
  /// A tensor's `?` is a new symbol, unless `torch.sizes` spells it. A number becomes a tensor.
  Tensor addArgument(BlockArgument argument) {
    Type type = argument.getType();
    Tensor tensor({}, isa<torch_ir::RealType>(type)   ? DType::Float64
                      : isa<torch_ir::BoolType>(type) ? DType::Bool
                                                      : DType::Int64);
    if (auto declared = dyn_cast<torch_ir::ValueTensorType>(type)) {
      tensor.dtype = dtypeOfElement(declared.getElement()).value();
      if (auto sizes = function_.getArgAttrOfType<prim::SizesAttr>(argument.getArgNumber(),
                                                                   torch_ir::kSizesAttribute))
        tensor.shape = sizes.shape();
      else
        for (int64_t extent : declared.getExtents())
          tensor.shape.push_back(ShapedType::isDynamic(extent) ? Size::symbol(symbols_++) : extent);
      checkDeclaredType(tensor, type);
    } else {
      require(isa<torch_ir::RealType, torch_ir::IntType, torch_ir::BoolType>(type),
              "takes only tensors and numbers");
      tensor.weak = true;
    }
    Type lowered = prim::tensorType(builder_.getContext(), tensor.shape, tensor.dtype);
    tensor.value = Value(block_->addArgument(lowered, argument.getLoc())).getAsOpaquePointer();
    return tensor;
  }

  void lower(Operation* op) {
    emission_.location = op->getLoc();
    Operand::List operands;
    for (Value operand : op->getOperands()) operands.push_back(values_.lookup(operand));
    Operand::List results = build(op, std::move(operands));
    require(results.size() == op->getNumResults(), "has {} results", results.size());
    for (auto [value, result] : llvm::zip(op->getResults(), results)) {
      checkDeclaredType(result, value.getType());
      values_[value] = std::move(result);
    }
    if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<torch_ir::ValueTensorType>))
      ++emission_.origin;
  }

  Operand::List build(Operation* op, Operand::List operands) {
    StringRef name = op->getName().getStringRef();
    if (name.starts_with(torch_ir::kConstantPrefix)) return {constantOf(op)};
    if (name == torch_ir::kListConstruct) return {Operand(std::move(operands))};
    if (name == torch_ir::kListUnpack) {
      require(operands.size() == 1 && operands[0].list(), "takes one list");
      return *operands[0].list();
    }
    if (isa<func::ReturnOp>(op)) {
      SmallVector<Value> values;
      for (const Operand& operand : operands) {
        require(operand.tensor(), "returns only tensors and numbers");
        values.push_back(toValue(*operand.tensor()));
      }
      builder_.create<func::ReturnOp>(op->getLoc(), values);
      return {};
    }
    const OpDefinition& definition = *findOp(torch_ir::schemaName(op));
    emission_.opName = definition.name;
    return definition(std::move(operands));
  }

  func::FuncOp function_;
  OpBuilder builder_;
  Emission emission_;
  std::unique_ptr<Block> block_ = std::make_unique<Block>();
  DenseMap<Value, Operand> values_;
  int symbols_ = 0;
};

struct LowerTorchToPrim : PassWrapper<LowerTorchToPrim, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(LowerTorchToPrim)

  StringRef getArgument() const override { return "lower-torch-to-prim"; }
  StringRef getDescription() const override { return "Restate ATen ops as primitives"; }
  void getDependentDialects(DialectRegistry& registry) const override {
    registry.insert<prim::PrimDialect>();
  }

  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      bool complete = true;
      for (Operation& op : function.getOps()) {
        if (isStructural(&op) || findOp(torch_ir::schemaName(&op))) continue;
        emitError(op.getLoc(), "unsupported op ") << torch_ir::schemaName(&op);
        complete = false;
      }
      if (!complete || failed(FunctionLowering(function).run())) signalPassFailure();
    }
  }
};

}  // namespace

std::unique_ptr<Pass> createLowerTorchToPrim() { return std::make_unique<LowerTorchToPrim>(); }

}  // namespace lazuli::ops
