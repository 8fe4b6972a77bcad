#include "backends/exporting_backend.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassManager.h>

#include "backends/prim_program.h"
#include "ir/attributes.h"
#include "ir/location.h"
#include "ir/prim.h"
#include "ir/torch.h"
#include "targets/checks.h"
#include "targets/printing.h"
#include "targets/target.h"

using namespace mlir;

namespace lazuli {
namespace {

using namespace targets;

/// Says in ops and types what the attributes of one call say: the sizes, orders and windows. For
/// the other targets, lowering does so.
class LayoutSpeller {
 public:
  explicit LayoutSpeller(func::FuncOp function)
      : function_(function), builder_(function.getBody()), location_(function.getLoc()) {}

  void run(bool takesKey) {
    for (BlockArgument argument : function_.getArguments()) spellArgument(argument);
    if (takesKey) addKey();
    Operation& last = function_.front().back();
    builder_.setInsertionPoint(&last);
    for (OpOperand& result : last.getOpOperands())
      if (auto order = function_.getResultAttrOfType<DenseI64ArrayAttr>(result.getOperandNumber(),
                                                                        attribute::kOrder)) {
        Ints dims = order.asArrayRef().vec();
        Value value = result.get();
        result.set(
            apply("aten::permute", {value, list(dims)}, value, permuted(shapeOf(value), dims)));
      }
    function_.setType(
        builder_.getFunctionType(function_.front().getArgumentTypes(), last.getOperandTypes()));
  }

 private:
  /// Nothing reads it, since a random op of this dialect may draw as it likes.
  void addKey() {
    Type type = torch_ir::tensorType(builder_.getContext(), {}, DType::Int64);
    DictionaryAttr mark = builder_.getDictionaryAttr(
        builder_.getNamedAttr(attribute::kKey, builder_.getBoolAttr(true)));
    (void)function_.insertArgument(function_.getNumArguments(), type, mark, location_);
  }

  void spellArgument(BlockArgument argument) {
    auto sizes = [&](StringRef name) {
      auto found = function_.getArgAttrOfType<prim::SizesAttr>(argument.getArgNumber(), name);
      return found ? evaluate(found.shape(), {}) : Ints();
    };
    Ints shape = sizes(attribute::kBoundSizes), window = sizes(attribute::kWindow);
    if (shape.empty() && window.empty()) return;
    auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    auto order =
        function_.getArgAttrOfType<DenseI64ArrayAttr>(argument.getArgNumber(), attribute::kOrder);
    Value seen = argument;
    if (isa<torch_ir::IntType>(argument.getType())) {
      seen = integer(shape[0]);
    } else if (!window.empty()) {
      argument.setType(typeLike(argument, {window[0]}));
      Value strides = list({window.begin() + 2, window.end()});
      seen = apply("aten::as_strided", {argument, list(shape), strides, integer(window[1])},
                   argument, shape);
    } else if (order) {
      Ints dims = order.asArrayRef().vec();
      argument.setType(typeLike(argument, permuted(shape, dims)));
      seen = apply("aten::permute", {argument, list(inversePermutation(dims))}, argument, shape);
    } else {
      argument.setType(typeLike(argument, shape));
    }
    for (OpOperand* use : uses) use->set(seen);
  }

  static Ints shapeOf(Value tensor) {
    return cast<torch_ir::ValueTensorType>(tensor.getType()).getExtents().vec();
  }
  static Type typeLike(Value tensor, const Ints& shape) {
    auto type = cast<torch_ir::ValueTensorType>(tensor.getType());
    return torch_ir::ValueTensorType::get(type.getContext(), shape, type.getElement());
  }

  Value integer(int64_t number) {
    return torch_ir::createConstant(builder_, location_, builder_.getI64IntegerAttr(number));
  }
  Value list(const Ints& numbers) {
    auto elements = llvm::map_to_vector(numbers, [&](int64_t number) { return integer(number); });
    Type type = torch_ir::ListType::get(builder_.getContext(), "int");
    return torch_ir::createOp(builder_, location_, "prim::ListConstruct", elements, type)
        ->getResult(0);
  }
  Value apply(StringRef op, ValueRange operands, Value like, const Ints& shape) {
    return torch_ir::createOp(builder_, location_, op, operands, typeLike(like, shape))
        ->getResult(0);
  }

  func::FuncOp function_;
  OpBuilder builder_;
  Location location_;
};

/// Leaves a pure function, with only the attributes that a saved module may have.
void forgetCall(func::FuncOp function) {
  for (unsigned number = 0; number < function.getNumArguments(); ++number)
    for (StringRef name :
         {attribute::kBoundSizes, attribute::kSizes, attribute::kOrder, attribute::kWindow})
      function.removeArgAttr(number, name);
  for (unsigned number = 0; number < function.getNumResults(); ++number)
    for (StringRef name : {attribute::kOrder, attribute::kUpdates})
      function.removeResultAttr(number, StringAttr::get(function.getContext(), name));
  function->removeAttr(attribute::kDataSizes);
  function->removeAttr(attribute::kProbe);
}

/// The torch dialect has no way to ask for a size that depends on the data, and then to go on with
/// it.
void refuseProbe(func::FuncOp lowered) {
  if (!lowered->hasAttr(attribute::kProbe)) return;
  throw Refusal("the target torch has no sizes that depend on the data",
                namesIn(lowered.front().back().getOperand(0).getLoc()));
}

/// Runs a graph's checks first, so that a failure leaves the arguments as they were.
class CheckedExecutable : public Executable {
 public:
  CheckedExecutable(Backend& backend, Module& checks, std::span<const ArgumentRole> roles,
                    std::unique_ptr<Executable> main)
      : meanings_(checks), main_(std::move(main)) {
    std::vector<ArgumentRole> reading;
    for (const ArgumentRole& role : roles)
      reading.push_back({.stable = role.stable, .isNumber = role.isNumber});
    checks.function()->removeAttr(attribute::kChecks);
    ExportedProgram exported(checks);
    checks_ = backend.compile(exported, reading);
  }

  std::vector<BufferPtr> run(int device, std::span<const Argument> arguments,
                             std::span<const int64_t> symbols) override {
    std::vector<BufferPtr> found = checks_->run(device, arguments, symbols);
    Ints culprits(meanings_.size());
    std::span bytes = std::as_writable_bytes(std::span(culprits));
    require(found.size() == 1 && found[0] && found[0]->size() >= bytes.size(),
            "the backend gave no vector of {} integers for the graph's checks", culprits.size());
    found[0]->read(0, bytes);
    meanings_.raise(culprits);
    return main_->run(device, arguments, symbols);
  }

 private:
  Checks meanings_;
  std::unique_ptr<Executable> checks_, main_;
};

class ExportingBackend : public Backend {
 public:
  ExportingBackend(std::unique_ptr<Backend> inner, ops::KeptOps kept)
      : inner_(std::move(inner)), target_(targetNamed(inner_->target())), kept_(std::move(kept)) {}

  std::string_view target() const override { return target_.name; }
  int deviceCount() const override { return inner_->deviceCount(); }
  bool survivesFork() const override { return inner_->survivesFork(); }
  bool declines(std::string_view opName) const override { return inner_->declines(opName); }

  BufferPtr upload(int device, std::span<const std::byte> source) override {
    return inner_->upload(device, source);
  }
  BufferPtr uploadTensor(int device, std::span<const std::byte> source,
                         const BufferType& type) override {
    return inner_->uploadTensor(device, source, type);
  }
  std::string_view sharedDeviceType() const override { return inner_->sharedDeviceType(); }
  BufferPtr share(int device, std::span<std::byte> memory) override {
    return inner_->share(device, memory);
  }
  void synchronize() override { inner_->synchronize(); }
  BufferPtr borrow(int device, std::span<std::byte> memory,
                   const std::shared_ptr<const void>& owner) override {
    return inner_->borrow(device, memory, owner);
  }

  std::unique_ptr<Executable> compile(Program& program,
                                      std::span<const ArgumentRole> roles) override {
    const auto* prim = static_cast<PrimProgram*>(&program);
    Module module(targets::registerDialects);
    module.parse(prim->source);
    if (&target_ == &kTorch) {
      func::FuncOp lowered = prim->module.function(), function = module.function();
      refuseProbe(lowered);
      LayoutSpeller(function).run(lowered.getNumArguments() > function.getNumArguments());
    }
    // The front end finds the line of a check that we run, but not of one that the backend does.
    auto lines = target_.hasChecks ? ops::CheckLines::Short : ops::CheckLines::None;
    exportTo(
        target_, module,
        {.checkLines = lines, .kept = kept_, .keepsIntegers = inner_->takesIntegerContractions()});
    module.op().walk(forgetCall);
    std::unique_ptr<Module> checks = splitOffChecks(module);
    ExportedProgram exported(module);
    std::unique_ptr<Executable> main = inner_->compile(exported, roles);
    if (!checks) return main;
    return std::make_unique<CheckedExecutable>(*inner_, *checks, roles, std::move(main));
  }

 private:
  std::unique_ptr<Backend> inner_;
  const Target& target_;
  ops::KeptOps kept_;
};

}  // namespace

std::string ExportedProgram::text() const { return portableText(module, /*withLocations=*/false); }

std::unique_ptr<Backend> takingPrim(std::unique_ptr<Backend> backend, ops::KeptOps kept) {
  if (backend->target() == "prim") return backend;
  return std::make_unique<ExportingBackend>(std::move(backend), std::move(kept));
}

}  // namespace lazuli
