#pragma once

#include "backends/cpu/plan/kernel.h"
#include "backends/cpu/plan/views.h"

namespace lazuli::cpu {

/// Builds a kernel with one loop for each dimension of a shape. A value that is in memory becomes
/// a load, and any other is computed from its operands at the position that is asked for.
class KernelBuilder {
 public:
  /// An index along one dimension: an affine part, plus nodes times their weights.
  struct Index {
    Affine affine;
    std::vector<std::pair<int, Size>> indirect;
  };
  using Position = std::vector<Index>;

  KernelBuilder(const Views& views, const Shape& shape);

  /// The loops' counters.
  const Position& here() const { return here_; }
  /// The node that holds one element of `value`.
  int element(mlir::Value value, const Position& position);
  /// Where a gather reads or a scatter writes, in a tensor of shape `table`.
  Position indexed(const Shape& table, mlir::ValueRange indices, llvm::ArrayRef<int64_t> follows,
                   const Position& position);
  int reduce(Fn fn, int node) {
    return kernel_.add({Node::Reduce, kernel_.nodes[node].dtype, fn, {node}});
  }
  bool reads(int slot) const { return std::ranges::count(kernel_.nodes, slot, &Node::slot) > 0; }
  void markInner(int64_t loop) { kernel_.loops[loop].inner = true; }

  /// The order of the loops that walks the largest loads sequentially.
  Ints naturalOrder() const;
  /// Stores `node`, and gives up the kernel with its loops in `order`.
  Kernel store(int node, const View& view, const Position& position, const Ints& order,
               std::optional<Fn> combine = {}) &&;
  /// Whether the kernel may run while a tensor that it indexes is empty.
  bool hasNothingToClampTo(const Shape& table) const;

 private:
  Index constant(Size value) const { return {{value, Shape(kernel_.loops.size())}}; }
  static Index advanced(Index base, const Index& index, Size weight);
  Index address(const View& view, const Position& position) const;
  int nodeOf(const Index& index, DType dtype = DType::Int64);
  int indirectPart(const Index& index);
  int apply(Fn fn, std::vector<int> inputs);
  int clamped(int node, Size extent);
  int compute(mlir::Operation* op, const Position& position);
  Position sourceOfView(mlir::Operation* op, const Position& position) const;
  int padded(mlir::Operation* op, Position position);

  const Views& views_;
  Kernel kernel_;
  Position here_;
};

}  // namespace lazuli::cpu
