#pragma once

#include <set>

#include "backends/cpu/plan/entry.h"

namespace lazuli::cpu {

/// Decides whether steps can take turns for each item of a batch. That is so if each reads what the
/// others write only in the item's own share of the slot.
class ChainFinder {
 public:
  ChainFinder(Size batch, const std::vector<runtime::Slot>& slots) : slots_(slots), batch_(batch) {}

  static Size batchOf(const runtime::Matmul& matmul);

  Size batch() const { return batch_; }
  bool isOrderly(int slot) const { return orderly_.contains(slot); }

  /// False if the entry cannot be the next link.
  bool add(const Entry& entry);

 private:
  bool walksInOrder(int slot, DType dtype, const Shape& extents, const Shape& strides,
                    Size offset) const;
  bool mayRead(int slot, bool inOrder) const;
  void write(int slot, bool inOrder);
  /// `inOrder` tells whether an access walks through equal shares of its slot.
  bool addAccesses(const LoopNest& nest, const auto& inOrder);
  bool add(const runtime::Matmul& matmul);
  bool add(const LoopNest& nest);
  bool add(const runtime::Convolution& conv, const Entry& entry);

  const std::vector<runtime::Slot>& slots_;
  Size batch_;
  std::set<int> written_, orderly_;
};

}  // namespace lazuli::cpu
