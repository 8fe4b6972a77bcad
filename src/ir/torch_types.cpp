#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

#include "ir/torch.h"

using namespace mlir;

#include "ir/torch_dialect.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "ir/torch_types.cpp.inc"

namespace lazuli::torch_ir {

void TorchDialect::initialize() {
  allowUnknownOperations();
  addTypes<
#define GET_TYPEDEF_LIST
#include "ir/torch_types.cpp.inc"
      >();
}

Type TorchDialect::parseType(DialectAsmParser& parser) const {
  StringRef mnemonic;
  Type type;
  if (!generatedTypeParser(parser, &mnemonic, type).has_value())
    parser.emitError(parser.getNameLoc(), "unsupported type !torch.")
        << mnemonic << "; Lazuli reads FX graphs, not TorchScript's objects";
  return type;
}

void TorchDialect::printType(Type type, DialectAsmPrinter& printer) const {
  (void)generatedTypePrinter(type, printer);
}

namespace {

constexpr const char* kUnranked = "a tensor needs a rank and a dtype";

/// What follows the `<` of a tensor's type.
Type parseContents(AsmParser& parser) {
  SmallVector<int64_t> extents;
  auto parseExtent = [&]() -> ParseResult {
    int64_t& extent = extents.emplace_back(ShapedType::kDynamic);
    if (succeeded(parser.parseOptionalQuestion())) return success();
    if (parser.parseInteger(extent)) return failure();
    return extent >= 0 ? success() : parser.emitError(parser.getNameLoc(), "a size is negative");
  };
  if (succeeded(parser.parseOptionalStar())) {
    parser.emitError(parser.getNameLoc(), kUnranked);
    return {};
  }
  Type element;
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseExtent) ||
      parser.parseComma() || parser.parseType(element) || parser.parseGreater())
    return {};
  if (!torchDTypeOfElement(element)) {
    parser.emitError(parser.getNameLoc(), "unsupported dtype ") << element;
    return {};
  }
  return ValueTensorType::get(parser.getContext(), extents, element);
}

}  // namespace

Type ValueTensorType::parse(AsmParser& parser) {
  if (succeeded(parser.parseOptionalLess())) return parseContents(parser);
  parser.emitError(parser.getNameLoc(), kUnranked);
  return {};
}

void ValueTensorType::print(AsmPrinter& printer) const {
  auto printExtent = [&](int64_t extent) {
    printer << (ShapedType::isDynamic(extent) ? "?" : std::to_string(extent));
  };
  printer << "<[";
  llvm::interleave(getExtents(), printer, printExtent, ",");
  printer << "]," << getElement() << ">";
}

Type MutableTensorType::parse(AsmParser& parser) {
  Type contents = ValueTensorType::parse(parser);
  return contents ? get(parser.getContext(), contents) : Type();
}

void MutableTensorType::print(AsmPrinter& printer) const {
  cast<ValueTensorType>(getContents()).print(printer);
}

Type ListType::parse(AsmParser& parser) {
  std::string element;
  if (parser.parseLess() || parser.parseKeywordOrString(&element)) return {};
  // The elements' own types say more than one for them all.
  auto skipTensorType = [&] {
    return failure(succeeded(parser.parseOptionalLess()) && !parseContents(parser));
  };
  if (element == "vtensor") {
    if (failed(skipTensorType())) return {};
  } else if (element == "optional") {
    if (parser.parseLess() || parser.parseKeyword("vtensor") || failed(skipTensorType()) ||
        parser.parseGreater())
      return {};
    element = "optional<vtensor>";
  } else if (!llvm::is_contained({"int", "float", "bool"}, StringRef(element))) {
    parser.emitError(parser.getNameLoc(), "unsupported list of ") << element;
    return {};
  }
  return parser.parseGreater() ? Type() : get(parser.getContext(), element);
}

void ListType::print(AsmPrinter& printer) const { printer << "<" << getElement() << ">"; }

ValueTensorType tensorType(MLIRContext* context, const Shape& shape, DType dtype) {
  SmallVector<int64_t> extents;
  for (Size size : shape)
    extents.push_back(size.isConstant() ? size.example() : ShapedType::kDynamic);
  return ValueTensorType::get(context, extents, elementType(context, dtype, IntegerType::Signed));
}

}  // namespace lazuli::torch_ir
