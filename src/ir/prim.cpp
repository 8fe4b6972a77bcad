#include "ir/prim.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

namespace lazuli::prim {
namespace {

ParseResult parseFunction(OpAsmParser& parser, IntegerAttr& function) {
  StringRef spelling;
  if (parser.parseKeyword(&spelling)) return failure();
  std::optional<Fn> fn = lazuli::parseFunction(spelling);
  if (!fn) return parser.emitError(parser.getNameLoc(), "unknown function ") << spelling;
  function = parser.getBuilder().getI32IntegerAttr(int(*fn));
  return success();
}

void printFunction(OpAsmPrinter& printer, Operation*, IntegerAttr function) {
  printer << describe(Fn(function.getInt())).spelling;
}

}  // namespace
}  // namespace lazuli::prim

#include "ir/prim_dialect.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "ir/prim_attributes.cpp.inc"
#define GET_OP_CLASSES
#include "ir/prim_ops.cpp.inc"

namespace lazuli::prim {

void PrimDialect::initialize() {
  addAttributes<SizesAttr>();
  addOperations<
#define GET_OP_LIST
#include "ir/prim_ops.cpp.inc"
      >();
}

Operation* PrimDialect::materializeConstant(OpBuilder& builder, Attribute value, Type type,
                                            Location location) {
  return builder.create<ConstantOp>(location, type, cast<TypedAttr>(value));
}

SizesAttr SizesAttr::of(MLIRContext* context, const Shape& shape) {
  return get(context, llvm::map_to_vector(shape, [](Size size) { return ExactSize{size}; }));
}

Shape SizesAttr::shape() const {
  Shape shape;
  for (ExactSize exact : getSizes()) shape.push_back(exact.size);
  return shape;
}

Attribute SizesAttr::parse(AsmParser& parser, Type) {
  Shape shape;
  auto parseSize = [&]() -> ParseResult {
    std::string text;
    if (failed(parser.parseOptionalString(&text))) {
      int64_t number = 0;
      if (parser.parseInteger(number)) return failure();
      shape.push_back(number);
    } else if (std::optional<Size> size = Size::parse(text)) {
      shape.push_back(*size);
    } else {
      return parser.emitError(parser.getCurrentLocation(), "malformed size: ") << text;
    }
    return success();
  };
  if (parser.parseLess() ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseSize) ||
      parser.parseGreater())
    return {};
  return of(parser.getContext(), shape);
}

void SizesAttr::print(AsmPrinter& printer) const {
  printer << "<[";
  llvm::interleaveComma(shape(), printer, [&](Size size) {
    printer << (size.isConstant() ? toString(size) : '"' + toString(size) + '"');
  });
  printer << "]>";
}

bool isFunction(Attribute attribute) {
  auto code = dyn_cast<IntegerAttr>(attribute);
  return code && code.getType().isSignlessInteger(32) && code.getValue().ult(std::size(kFunctions));
}

bool isTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  std::optional<DType> dtype = tensor ? dtypeOfElement(tensor.getElementType()) : std::nullopt;
  if (!dtype) return false;
  auto sizes = dyn_cast_or_null<SizesAttr>(tensor.getEncoding());
  if (!sizes) return tensor.hasStaticShape() && !tensor.getElementType().isSignedInteger();
  return type == tensorType(type.getContext(), sizes.shape(), *dtype);
}

RankedTensorType tensorType(MLIRContext* context, const Shape& shape, DType dtype) {
  SmallVector<int64_t> extents;
  for (Size size : shape)
    extents.push_back(size.isConstant() ? size.example() : ShapedType::kDynamic);
  return RankedTensorType::get(extents, elementType(context, dtype, IntegerType::Signless),
                               isConstant(shape) ? Attribute() : SizesAttr::of(context, shape));
}

Shape shapeOf(Value value) {
  auto type = cast<RankedTensorType>(value.getType());
  if (auto sizes = dyn_cast_or_null<SizesAttr>(type.getEncoding())) return sizes.shape();
  return {type.getShape().begin(), type.getShape().end()};
}

DType dtypeOf(Value value) {
  return dtypeOfElement(cast<ShapedType>(value.getType()).getElementType()).value();
}

Number identityOf(Fn fn, DType dtype) {
  if (fn == Fn::Add || fn == Fn::Mul) return int64_t(fn == Fn::Mul);
  if (isFloat(dtype)) return fn == Fn::Max ? -HUGE_VAL : HUGE_VAL;
  return fn == Fn::Max ? lowestInteger(dtype) : highestInteger(dtype);
}

TypedAttr numberAttr(MLIRContext* context, Number number, DType dtype) {
  Type type = elementType(context, dtype, IntegerType::Signless);
  double real = std::visit([](auto value) { return double(value); }, number);
  if (isFloat(dtype)) return FloatAttr::get(type, real);
  int64_t integer = std::visit([](auto value) { return int64_t(value); }, number);
  if (dtype == DType::Bool) integer = real != 0;
  return IntegerAttr::get(type, APInt(64, integer, true).trunc(type.getIntOrFloatBitWidth()));
}

std::optional<Number> splatOf(Value value) {
  while (isView(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  auto constant = value.getDefiningOp<ConstantOp>();
  if (!constant) return {};
  if (auto real = dyn_cast<FloatAttr>(constant.getValue())) return real.getValueAsDouble();
  APInt bits = cast<IntegerAttr>(constant.getValue()).getValue();
  return isUnsigned(dtypeOf(value)) ? int64_t(bits.getZExtValue()) : bits.getSExtValue();
}

bool isSplatOf(Value value, int64_t number) {
  std::optional<Number> splat = splatOf(value);
  return splat && std::visit([&](auto found) { return found == decltype(found)(number); }, *splat);
}

void eraseDeadOps(Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    for (Region& region : op.getRegions())
      for (Block& inner : region) eraseDeadOps(inner);
    if (isOpTriviallyDead(&op)) op.erase();
  }
}

}  // namespace lazuli::prim
