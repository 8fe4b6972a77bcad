#pragma once

#include "targets/translator.h"

namespace lazuli::targets {

/// TOSA's ops for moving and combining elements, on tensors of any rank.
///
/// Inside the function every integer is an i32, and every float64 a float32. A value is reshaped
/// only when an op needs that, so ranks above TOSA's limit need not exist.
class TosaBuilder : public Translator {
 public:
  using Translator::Translator;

 protected:
  static constexpr size_t kHighestRank = 6;

  /// A TOSA value with as many elements as `shape`.
  struct Item {
    mlir::Value value;
    Ints shape;
  };

  using Translator::typeOf;
  mlir::RankedTensorType typeOf(const Shape& shape, DType dtype) override;
  mlir::Value extentOf(mlir::Value, int64_t) override { return {}; }

  /// `[all before, dim, all after]`.
  static Ints around(const Ints& shape, int64_t dim);
  static mlir::Type elementOf(const Item& x) {
    return mlir::cast<mlir::ShapedType>(x.value.getType()).getElementType();
  }

  Item emit(llvm::StringRef name, mlir::ValueRange operands, const Ints& shape, mlir::Type element,
            Attributes attributes = {});
  mlir::Value shapeValue(const Ints& values);
  /// A constant tensor or shape. A block has each once.
  mlir::Value literal(llvm::StringRef name, mlir::Type type, mlir::Attribute values);
  /// In exactly this shape, or as a vector if its rank is too high.
  mlir::Value shaped(mlir::Value value, const Ints& shape);
  mlir::Value shaped(const Item& x) { return shaped(x.value, x.shape); }
  Item constant(prim::Number number, mlir::Type element, size_t rank);
  /// The zero point that many ops take.
  mlir::Value zero(mlir::Type element) { return constant(int64_t(0), element, 1).value; }

  /// Broadcasts the operands, which have one rank. The result has the last one's element type,
  /// unless one is given.
  Item elementwise(llvm::StringRef name, llvm::ArrayRef<Item> operands, mlir::Type element = {});
  Item cast(const Item& x, mlir::Type element);
  Item tile(const Item& x, const Ints& shape);
  Item slice(const Item& x, const Ints& starts, const Ints& shape);
  Item pad(const Item& x, mlir::Value fill, const Ints& low, const Ints& shape);
  Item transpose(Item x, const Ints& dims);
  Item concat(llvm::ArrayRef<Item> parts, int64_t dim);
  /// An op with an `axis`, after which that has the given extent.
  Item alongAxis(llvm::StringRef name, llvm::ArrayRef<Item> operands, int64_t dim, int64_t extent);

 private:
  /// An op that treats each dimension by itself, in one go if the rank allows.
  Item eachDim(Item x, const Ints& starts, const Ints& shape,
               llvm::function_ref<Item(const Item&, const Ints&, const Ints&)> apply);

  llvm::DenseMap<std::pair<mlir::Block*, mlir::Attribute>, mlir::Value> literals_;
};

}  // namespace lazuli::targets
