#include "ir/ir_limits.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Operation.h>

#include "ir/torch.h"
#include "support/limits.h"
#include "support/shape.h"

using namespace mlir;

namespace lazuli {
namespace {

ArrayRef<int64_t> extentsIn(Type type) {
  if (auto tensor = dyn_cast<torch_ir::ValueTensorType>(type)) return tensor.getExtents();
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped && shaped.hasRank() ? shaped.getShape() : ArrayRef<int64_t>();
}

/// Without those of its parts.
size_t ownBytes(Type type) {
  return TypeSwitch<Type, size_t>(type)
      .Case([](OpaqueType opaque) { return opaque.getTypeData().size(); })
      .Case([](torch_ir::ListType list) { return list.getElement().size(); })
      .Default([](Type other) { return extentsIn(other).size(); });
}

size_t ownBytes(Attribute attribute) {
  return TypeSwitch<Attribute, size_t>(attribute)
      .Case([](StringAttr text) { return text.size(); })
      .Case([](OpaqueAttr opaque) { return opaque.getAttrData().size(); })
      .Case([](IntegerAttr integer) { return integer.getValue().getBitWidth() / 8; })
      .Case<DenseArrayAttr, DenseIntOrFPElementsAttr>(
          [](auto numbers) { return numbers.getRawData().size(); })
      .Case([](DenseStringElementsAttr texts) {
        size_t bytes = 0;
        for (StringRef text : texts.getRawStringData()) bytes += 1 + text.size();
        return bytes;
      })
      .Default([](Attribute) { return 0; });
}

/// The size of a constant whose source does not spell out each element.
double impliedBytes(Attribute attribute) {
  auto dense = dyn_cast<DenseElementsAttr>(attribute);
  if (!(dense && dense.isSplat()) && !isa<SparseElementsAttr>(attribute)) return 0;
  ShapedType type = cast<ElementsAttr>(attribute).getShapedType();
  constexpr unsigned kWidestBits = 128;  // of a complex number
  auto bytes = double(llvm::divideCeil(
      type.getElementType().isIntOrFloat() ? type.getElementTypeBitWidth() : kWidestBits, 8U));
  for (int64_t extent : extentsIn(type)) bytes *= double(std::max<int64_t>(extent, 0));
  return bytes;
}

/// Attributes and types are shared, so each is measured once, and counted for each use.
class IrMeasure {
 public:
  explicit IrMeasure(size_t sourceBytes) : mostBytes_(mostExpandedBytes(sourceBytes)) {}

  void add(Operation* op, int depth) {
    requireShallow(depth);
    require(++ops_ <= kMostOps, "the module has more than {} ops", kMostOps);
    for (NamedAttribute attribute : op->getAttrDictionary()) {
      use(Attribute(attribute.getName()), depth);
      use(attribute.getValue(), depth);
    }
    // Only an op that is not registered keeps these apart from its attributes.
    if (!op->isRegistered()) use(op->getPropertiesAsAttribute(), depth);
    use(Attribute(LocationAttr(op->getLoc())), depth);
    for (Type type : op->getOperandTypes()) use(type, depth);
    for (Type type : op->getResultTypes()) use(type, depth);
    for (Region& region : op->getRegions())
      for (Block& block : region) add(block, depth + 1);
  }

 private:
  struct Extent {
    int depth = 0;
    size_t bytes = 0;
    double constantBytes = 0;
  };

  void add(Block& block, int depth) {
    for (BlockArgument argument : block.getArguments()) {
      use(argument.getType(), depth);
      use(Attribute(LocationAttr(argument.getLoc())), depth);
    }
    for (Operation& op : block) add(&op, depth);
  }

  void use(auto element, int depth) { include(total_, measure(element, depth)); }

  void include(Extent& whole, const Extent& part) const {
    whole.depth = std::max(whole.depth, part.depth + 1);
    whole.bytes += part.bytes;
    whole.constantBytes += part.constantBytes;
    require(whole.bytes <= mostBytes_, "the module expands to more than {} bytes", mostBytes_);
    require(whole.constantBytes <= double(kMostImpliedBytes),
            "the module's splat and sparse constants expand to more than {} GiB",
            kMostImpliedBytes >> 30);
  }

  template <typename Element>
  Extent measure(Element element, int depth) {
    if (!element) return {};
    if (auto known = known_.find(element.getAsOpaquePointer()); known != known_.end()) {
      requireShallow(depth + known->second.depth);
      return known->second;
    }
    requireShallow(depth);
    Extent extent{0, 1 + ownBytes(element)};
    auto addPart = [&](auto part) { include(extent, measure(part, depth + 1)); };
    element.walkImmediateSubElements(addPart, addPart);
    if constexpr (std::is_same_v<Element, Type>) {
      Shape shape;
      for (int64_t size : extentsIn(element)) shape.push_back(std::max<int64_t>(size, 1));
      requireWithinLimits(shape);
    } else if (auto elements = dyn_cast<ElementsAttr>(element)) {
      addPart(Type(elements.getShapedType()));
      extent.constantBytes += impliedBytes(element);
    }
    return known_[element.getAsOpaquePointer()] = extent;
  }

  static void requireShallow(int depth) {
    require(depth <= kDeepestNesting, "the module nests more than {} deep", kDeepestNesting);
  }

  size_t mostBytes_;
  int64_t ops_ = 0;
  Extent total_;
  DenseMap<const void*, Extent> known_;
};

}  // namespace

void requireWithinLimits(Operation* root, size_t sourceBytes) {
  IrMeasure(sourceBytes).add(root, 0);
}

}  // namespace lazuli
