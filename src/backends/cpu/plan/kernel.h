// A fused kernel, before it is code: a nest of loops, a graph of scalar nodes, and stores.
//
// Softmax over the rows of a [4, 10] matrix x is the loops (4, inner 10) with
//
//     m = reduce max (load x[10i + j])
//     e = exp(load x[10i + j] - m)          store t[10i + j] = e
//     s = reduce add (load t[10i + j])      store y[10i + j] = load t[10i + j] / s
//
// A reduction runs over all the inner loops, which are therefore passed through three times here.

#pragma once

#include <optional>

#include "support/dtype.h"
#include "support/function.h"
#include "support/shape.h"

namespace lazuli::cpu {

/// `offset` plus each loop's counter times its stride.
struct Affine {
  Size offset;
  Shape strides;

  bool same(const Affine& other) const {
    return offset.same(other.offset) && lazuli::same(strides, other.strides);
  }
};

struct Node {
  enum Kind : uint8_t {
    Constant,  ///< `bits`: an int64, or a double for a floating-point dtype.
    Index,     ///< The value of `at`.
    Load,      ///< Element `at` of `slot`, plus the input's value if there is an input.
    Map,       ///< `fn` of the inputs.
    Reduce,    ///< The input, combined by `fn` over the inner loops.
  } kind;
  DType dtype;
  Fn fn = Fn::Cast;
  std::vector<int> inputs;  ///< Earlier nodes.
  Affine at;
  int slot = -1;
  int64_t bits = 0;
  int pass = 0;  ///< For a reduction, once the passes are assigned.
  /// For a load in an epilogue, whose rows lie too far apart for the processor's own prefetching.
  bool isFetchedAhead = false;

  bool hasAffine() const { return kind == Index || kind == Load; }
};

struct Store {
  int slot;
  Affine at;
  int value;
  int indirect = -1;          ///< A node whose value is added to `at`.
  std::optional<Fn> combine;  ///< With what the element holds.
  int pass = 0;
};

struct Loop {
  Size extent;
  /// Inner loops run in order, on one thread. The others are independent.
  bool inner = false;
};

/// Its loops are listed from the one that strides furthest in memory.
struct Kernel {
  std::vector<Loop> loops;
  std::vector<Node> nodes;
  std::vector<Store> stores;
  bool combinesPartials = false;  ///< Of a reduction that was cut into chunks.

  /// The index of `node`, or of an equal node that is already there.
  int add(Node node);

  bool hasInnerLoops() const;
  /// The product of the extents of the inner loops, or of the others.
  Size count(bool inner) const;
  bool variesInside(const Affine& at) const;
  /// Whether it runs in the inner loops, rather than once after them.
  bool isInner(const Store& store) const { return store.indirect >= 0 || variesInside(store.at); }
  /// Whether it stores what it loads, and does no more.
  bool isCopy() const;
  const Store* storeTo(int slot) const;
  /// The bytes that it reads and writes, with each slot counted once.
  Size traffic() const;

  /// `order` may leave out loops, whose counters then count as zero.
  void reorderLoops(const Ints& order);
  void insertLoop(size_t position, Loop loop);
  /// Replaces a loop by two, of which the second has `extent`.
  void splitLoop(size_t position, Size extent);
  /// Drops loops of extent 1, and joins neighbours that every access treats as one.
  void collapseLoops();

  template <typename Visit>
  void forEachAffine(const Visit& visit) {
    for (Node& node : nodes)
      if (node.hasAffine()) visit(node.at);
    for (Store& store : stores) visit(store.at);
  }
};

}  // namespace lazuli::cpu
