// The text of most torch ops, in three forms:
//
//   %0 = torch.constant.int 1
//   %1 = torch.aten.add.Tensor %a, %b, %0 : type, type, type -> type
//   %2 = torch.operator "torch.lazuli.attention"(%a, %b) : (type, type) -> type

#include "ir/torch.h"

using namespace mlir;

namespace lazuli::torch_ir {
namespace {

Type constantType(MLIRContext* context, StringRef kind) {
  return llvm::StringSwitch<Type>(kind)
      .Cases("int", "size", IntType::get(context))
      .Case("float", RealType::get(context))
      .Case("bool", BoolType::get(context))
      .Case("str", StringType::get(context))
      .Case("device", DeviceType::get(context))
      .Case("none", NothingType::get(context))
      .Default({});
}

Value createConstantOfKind(OpBuilder& builder, Location location, StringRef kind, Attribute value) {
  OperationState state(location, (kConstantPrefix + kind).str());
  state.addTypes(constantType(builder.getContext(), kind));
  if (value) state.addAttribute("value", value);
  return builder.create(state)->getResult(0);
}

ParseResult parseConstant(OpAsmParser& parser, OperationState& state) {
  StringRef kind = state.name.getStringRef().drop_front(kConstantPrefix.size());
  Type type = constantType(parser.getContext(), kind);
  if (!type) return parser.emitError(parser.getNameLoc(), "unknown kind of constant");
  state.addTypes(type);
  if (isa<NothingType>(type)) return success();
  Builder& builder = parser.getBuilder();
  Attribute value;
  if (kind == "int") {
    int64_t number = 0;
    if (parser.parseInteger(number)) return failure();
    value = builder.getI64IntegerAttr(number);
  } else if (isa<RealType>(type)) {
    double number = 0;
    if (parser.parseFloat(number)) return failure();
    value = builder.getF64FloatAttr(number);
  } else if (parser.parseAttribute(value)) {
    return failure();
  } else if (isa<BoolType>(type) ? !isa<BoolAttr>(value) : !isa<StringAttr>(value)) {
    return parser.emitError(parser.getNameLoc(), "expected a ") << kind;
  }
  state.addAttribute("value", value);
  return success();
}

ParseResult parseCall(OpAsmParser& parser, OperationState& state) {
  bool isOperator = state.name.getStringRef() == kOperator;
  StringAttr name;
  if (isOperator &&
      parser.parseAttribute(name, parser.getBuilder().getNoneType(), "name", state.attributes))
    return failure();
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type, 4> types;
  auto delimiter = isOperator ? AsmParser::Delimiter::Paren : AsmParser::Delimiter::None;
  if (parser.parseOperandList(operands, delimiter) ||
      parser.parseOptionalAttrDict(state.attributes))
    return failure();
  if (failed(parser.parseOptionalColon()))
    return operands.empty() ? success() : parser.emitError(parser.getNameLoc(), "expected types");
  if (isOperator || state.name.getStringRef() == kListConstruct) {
    FunctionType signature;
    if (parser.parseType(signature)) return failure();
    types.assign(signature.getInputs().begin(), signature.getInputs().end());
    state.addTypes(signature.getResults());
  } else if (parser.parseTypeList(operands.empty() ? state.types : types) ||
             (succeeded(parser.parseOptionalArrow()) && parser.parseTypeList(state.types))) {
    return failure();
  }
  return parser.resolveOperands(operands, types, parser.getNameLoc(), state.operands);
}

void printOp(Operation* op, OpAsmPrinter& printer) {
  StringRef name = op->getName().getStringRef();
  if (name.starts_with(kConstantPrefix)) {
    if (Attribute value = op->getAttr("value")) (printer << ' ').printAttributeWithoutType(value);
    return;
  }
  if (name == kOperator)
    printer << ' ' << op->getAttr("name") << '(' << op->getOperands() << ')';
  else
    printer << ' ' << op->getOperands();
  printer.printOptionalAttrDict(op->getAttrs(), {"name"});
  if (name == kOperator || name == kListConstruct)
    return (printer << " : ").printFunctionalType(op);
  if (op->getNumOperands()) printer << " : " << op->getOperandTypes();
  if (op->getNumResults())
    printer << (op->getNumOperands() ? " -> " : " : ") << op->getResultTypes();
}

}  // namespace

std::optional<Dialect::ParseOpHook> TorchDialect::getParseOperationHook(StringRef name) const {
  if (const Form* form = findForm(name)) return ParseOpHook(form->parse);
  return ParseOpHook(name.starts_with(kConstantPrefix) ? parseConstant : parseCall);
}

llvm::unique_function<void(Operation*, OpAsmPrinter&)> TorchDialect::getOperationPrinter(
    Operation* op) const {
  if (const Form* form = findForm(op->getName().getStringRef()))
    return form->isWellFormed(op) ? form->print : decltype(getOperationPrinter(op))();
  if (op->getNumRegions() || (is(op, kOperator) && !op->hasAttr("name"))) return nullptr;
  return printOp;
}

std::string schemaName(Operation* op) {
  StringRef name = op->getName().getStringRef();
  if (auto given = op->getAttrOfType<StringAttr>("name"); given && name == kOperator) name = given;
  name.consume_front("torch.");
  // torch-mlir has these for ops whose lists hold no None.
  if (!name.consume_back("_hacked_twin")) name.consume_back(".hacked_twin");
  auto [library, rest] = name.split('.');
  return (library + "::" + rest).str();
}

Operation* createOp(OpBuilder& builder, Location location, StringRef schemaName,
                    ValueRange operands, TypeRange results) {
  auto [library, rest] = schemaName.split("::");
  std::string name = ("torch." + library + "." + rest).str();
  bool isBuiltIn = library == "aten" || library == "prim";
  OperationState state(location, isBuiltIn ? StringRef(name) : StringRef(kOperator), operands,
                       results);
  if (!isBuiltIn) state.addAttribute("name", builder.getStringAttr(name));
  return builder.create(state);
}

Value createConstant(OpBuilder& builder, Location location, Attribute value) {
  StringRef kind = !value                    ? "none"
                   : isa<BoolAttr>(value)    ? "bool"
                   : isa<IntegerAttr>(value) ? "int"
                   : isa<FloatAttr>(value)   ? "float"
                                             : "str";
  return createConstantOfKind(builder, location, kind, value);
}

Value createSymbolicSize(OpBuilder& builder, Location location, Size size) {
  return createConstantOfKind(builder, location, "size", builder.getStringAttr(toString(size)));
}

}  // namespace lazuli::torch_ir
