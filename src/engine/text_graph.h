// A graph that comes as MLIR text: from `torch.compile`, or from a module that is called.
#pragma once

#include <map>

#include "engine/graph_cache.h"

namespace mlir {
class Pass;
}

namespace lazuli {

/// A tensor as it lies in a buffer.
struct StoredTensor {
  BufferPtr buffer;
  DType dtype;
  Ints shape;
  /// Its dimensions in the order of memory, if it fills the buffer.
  Ints order;
  /// Otherwise the buffer's length, the tensor's offset and its strides.
  Ints window;
  ArgumentRole role;
};

using TextArgument = std::variant<StoredTensor, int64_t, double>;

class TextGraph {
 public:
  /// Makes the pass that restates the text's function in the prim dialect.
  using Lowering = std::unique_ptr<mlir::Pass> (*)();

  /// Without a `lowering`, the text is in the torch dialect.
  explicit TextGraph(std::string_view source, Lowering lowering = nullptr);

  /// For each argument, the result that is its new value, or -1.
  const Ints& updatedBy() const { return updatedBy_; }
  /// Whether it can tell where in its storage an argument lies.
  bool seesStorage() const { return seesStorage_; }

  /// The new value of an argument has that one's order.
  std::vector<StoredTensor> run(GraphCache& cache, int device,
                                const std::vector<TextArgument>& arguments,
                                const std::function<int64_t()>& drawKey, const Site& site) const;

 private:
  class Invocation;

  std::string text_;
  Hash hash_;
  Lowering lowering_;
  Ints updatedBy_;
  std::vector<Ints> resultOrders_;
  std::map<std::string, int64_t> counts_;
  bool seesStorage_ = false;
};

/// Replaces the symbols in a graph that has run by the values that they had.
void substituteSymbols(Module& module, const Ints& symbols);

}  // namespace lazuli
