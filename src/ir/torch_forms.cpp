// The torch ops that have a syntax of their own. It is torch-mlir's.

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Builders.h>

#include "ir/torch.h"

using namespace mlir;

namespace lazuli::torch_ir {
namespace {

using Unresolved = OpAsmParser::UnresolvedOperand;

bool hasParts(Operation* op, unsigned operands, unsigned results) {
  return op->getNumOperands() == operands && op->getNumResults() == results && !op->getNumRegions();
}

// %0 = torch.vtensor.literal(dense<1.0> : tensor<f32>) : !torch.vtensor<[],f32>
constexpr Form kLiteralForm{
    kLiteral,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      ElementsAttr value;
      return failure(parser.parseLParen() ||
                     parser.parseAttribute(value, "value", state.attributes) ||
                     parser.parseRParen() || parser.parseColonTypeList(state.types));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << '(' << op->getAttr("value") << ") : " << op->getResultTypes();
    },
    [](Operation* op) { return hasParts(op, 0, 1) && op->getAttrOfType<ElementsAttr>("value"); }};

// %0 = torch.symbolic_int "s0" {min_val = 2, max_val = 512} : !torch.int
constexpr Form kSymbolForm{
    kSymbol,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      StringAttr name;
      return failure(parser.parseAttribute(name, parser.getBuilder().getNoneType(), "symbol_name",
                                           state.attributes) ||
                     parser.parseOptionalAttrDict(state.attributes) ||
                     parser.parseColonTypeList(state.types));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << ' ' << op->getAttr("symbol_name") << " {";
      llvm::ListSeparator comma;
      for (StringRef name : {"min_val", "max_val", "hint"})
        if (auto number = op->getAttrOfType<IntegerAttr>(name))
          (printer << StringRef(comma) << name << " = ").printAttributeWithoutType(number);
      printer << "} : " << op->getResultTypes();
    },
    [](Operation* op) {
      return hasParts(op, 0, 1) && op->getAttrOfType<StringAttr>("symbol_name");
    }};

// torch.bind_symbolic_shape %x, [%0], affine_map<()[s0] -> (s0, 4)> : !torch.vtensor<[?,4],f32>
constexpr Form kBindShapeForm{
    kBindShape,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      Unresolved tensor;
      SmallVector<Unresolved> symbols;
      AffineMapAttr map;
      Type type;
      return failure(
          parser.parseOperand(tensor) || parser.parseComma() ||
          parser.parseOperandList(symbols, AsmParser::Delimiter::Square) || parser.parseComma() ||
          parser.parseAttribute(map, "shape_expressions", state.attributes) ||
          parser.parseColonType(type) || parser.resolveOperand(tensor, type, state.operands) ||
          parser.resolveOperands(symbols, IntType::get(parser.getContext()), state.operands));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << ' ' << op->getOperand(0) << ", [" << op->getOperands().drop_front()
              << "], affine_map<"
              << op->getAttrOfType<AffineMapAttr>("shape_expressions").getValue()
              << "> : " << op->getOperand(0).getType();
    },
    [](Operation* op) {
      auto map = op->getAttrOfType<AffineMapAttr>("shape_expressions");
      return map && !map.getValue().getNumDims() &&
             hasParts(op, map.getValue().getNumSymbols() + 1, 0);
    }};

// %0 = torch.copy.to_vtensor %x : !torch.vtensor<[4],f32>
constexpr Form kReadForm{kRead,
                         [](OpAsmParser& parser, OperationState& state) -> ParseResult {
                           Unresolved tensor;
                           ValueTensorType type;
                           if (parser.parseOperand(tensor) || parser.parseColonType(type))
                             return failure();
                           state.addTypes(type);
                           return parser.resolveOperand(
                               tensor, MutableTensorType::get(parser.getContext(), type),
                               state.operands);
                         },
                         [](Operation* op, OpAsmPrinter& printer) {
                           printer << ' ' << op->getOperand(0) << " : " << op->getResultTypes();
                         },
                         [](Operation* op) { return hasParts(op, 1, 1); }};

// torch.overwrite.tensor.contents %0 overwrites %x : !torch.vtensor<...>, !torch.tensor<...>
constexpr Form kOverwriteForm{
    kOverwrite,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      SmallVector<Unresolved> operands(2);
      SmallVector<Type> types;
      return failure(parser.parseOperand(operands[0]) || parser.parseKeyword("overwrites") ||
                     parser.parseOperand(operands[1]) || parser.parseColonTypeList(types) ||
                     parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << ' ' << op->getOperand(0) << " overwrites " << op->getOperand(1) << " : "
              << op->getOperandTypes();
    },
    [](Operation* op) { return hasParts(op, 2, 0); }};

// %0 = torch.tensor_static_info_cast %x : !torch.vtensor<[4],f32> to !torch.vtensor<[?],f32>
constexpr Form kStaticCastForm{
    kStaticCast,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      Unresolved tensor;
      Type from;
      return failure(parser.parseOperand(tensor) || parser.parseColonType(from) ||
                     parser.parseKeywordType("to", state.types.emplace_back()) ||
                     parser.resolveOperand(tensor, from, state.operands));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << ' ' << op->getOperand(0) << " : " << op->getOperandTypes() << " to "
              << op->getResultTypes();
    },
    [](Operation* op) { return hasParts(op, 1, 1); }};

// torch.runtime.assert %flag, "message"
constexpr Form kAssertForm{
    kAssert,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      Unresolved flag;
      StringAttr message;
      return failure(
          parser.parseOperand(flag) || parser.parseComma() ||
          parser.parseAttribute(message, parser.getBuilder().getNoneType(), "message",
                                state.attributes) ||
          parser.resolveOperand(flag, BoolType::get(parser.getContext()), state.operands));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << ' ' << op->getOperand(0) << ", " << op->getAttr("message");
    },
    [](Operation* op) { return hasParts(op, 1, 0) && op->getAttrOfType<StringAttr>("message"); }};

// %0 = torch.prim.If %flag -> (type) { ... torch.prim.If.yield %1 : type } else { ... }
constexpr Form kIfForm{
    kIf,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      Unresolved flag;
      return failure(
          parser.parseOperand(flag) ||
          parser.resolveOperand(flag, BoolType::get(parser.getContext()), state.operands) ||
          parser.parseArrowTypeList(state.types) || parser.parseRegion(*state.addRegion()) ||
          parser.parseKeyword("else") || parser.parseRegion(*state.addRegion()));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << ' ' << op->getOperand(0) << " -> (" << op->getResultTypes() << ") ";
      printer.printRegion(op->getRegion(0));
      (printer << " else ").printRegion(op->getRegion(1));
    },
    [](Operation* op) {
      return op->getNumOperands() == 1 && op->getNumRegions() == 2 &&
             llvm::all_of(op->getRegions(), [](Region& region) {
               return region.hasOneBlock() && !region.front().empty() && !region.getNumArguments();
             });
    }};

// %0 = torch.prim.Loop %most, %flag, init(%x) {
// ^bb0(%counter: !torch.int, %state: type): ...
// } : (!torch.int, !torch.bool, type) -> type
constexpr Form kLoopForm{
    kLoop,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      SmallVector<Unresolved> operands(2);
      FunctionType type;
      if (parser.parseOperand(operands[0]) || parser.parseComma() ||
          parser.parseOperand(operands[1]) || parser.parseComma() || parser.parseKeyword("init") ||
          parser.parseOperandList(operands, AsmParser::Delimiter::Paren) ||
          parser.parseRegion(*state.addRegion()) || parser.parseColonType(type))
        return failure();
      state.addTypes(type.getResults());
      return parser.resolveOperands(operands, type.getInputs(), parser.getNameLoc(),
                                    state.operands);
    },
    [](Operation* op, OpAsmPrinter& printer) {
      printer << ' ' << op->getOperands().take_front(2) << ", init("
              << op->getOperands().drop_front(2) << ") ";
      printer.printRegion(op->getRegion(0));
      (printer << " : ").printFunctionalType(op);
    },
    [](Operation* op) {
      unsigned count = op->getNumResults();
      if (op->getNumOperands() != count + 2 || op->getNumRegions() != 1 ||
          !op->getRegion(0).hasOneBlock())
        return false;
      Block& body = op->getRegion(0).front();
      return body.getNumArguments() == count + 1 && !body.empty() &&
             body.back().getNumOperands() == count + 1;
    }};

// torch.prim.Loop.condition %flag, iter(%next : type)
constexpr Form kLoopConditionForm{
    kLoopCondition,
    [](OpAsmParser& parser, OperationState& state) -> ParseResult {
      SmallVector<Unresolved> operands(1);
      SmallVector<Type> types{BoolType::get(parser.getContext())};
      return failure(parser.parseOperand(operands[0]) || parser.parseComma() ||
                     parser.parseKeyword("iter") || parser.parseLParen() ||
                     parser.parseOperandList(operands) ||
                     parser.parseOptionalColonTypeList(types) || parser.parseRParen() ||
                     parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands));
    },
    [](Operation* op, OpAsmPrinter& printer) {
      OperandRange next = op->getOperands().drop_front();
      printer << ' ' << op->getOperand(0) << ", iter(" << next << (next.empty() ? "" : " : ")
              << next.getTypes() << ')';
    },
    [](Operation* op) {
      return op->getNumOperands() > 0 && hasParts(op, op->getNumOperands(), 0);
    }};

}  // namespace

const Form* findForm(StringRef name) {
  for (const Form* form :
       {&kLiteralForm, &kSymbolForm, &kBindShapeForm, &kReadForm, &kOverwriteForm, &kStaticCastForm,
        &kAssertForm, &kIfForm, &kLoopForm, &kLoopConditionForm})
    if (form->name == name) return form;
  return nullptr;
}

bool is(Operation* op, StringRef name) {
  if (!op || op->getName().getStringRef() != name) return false;
  const Form* form = findForm(name);
  return !form || form->isWellFormed(op);
}

}  // namespace lazuli::torch_ir
