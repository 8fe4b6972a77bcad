// Memory for a tensor that grows along one dimension, as a key-value cache does. A tensor of
// [batch, heads, length, width] lies here as [length, batch, heads, width], so a longer one only
// adds to the end. The shorter ones stay valid, and share the block with it.

#pragma once

#include <atomic>

#include "runtime/platform/memory.h"

namespace lazuli::runtime {

/// One position of the growing dimension is a run of bytes in each of several sequences.
struct GrowthShape {
  size_t sequences, runBytes;
  bool operator==(const GrowthShape&) const = default;
};

class GrowingBlock {
 public:
  /// Has `bytes` in use, and room for more.
  GrowingBlock(GrowthShape shape, size_t bytes)
      : shape_(shape), capacity_(bytes + bytes / 2), block_(capacity_), used_(bytes) {}

  const GrowthShape& shape() const { return shape_; }
  std::byte* data() const { return block_.data(); }

  /// Fails if there is no room, or if another tensor has extended those `bytes` already.
  bool tryToExtend(size_t bytes, size_t newBytes) {
    return newBytes <= capacity_ && used_.compare_exchange_strong(bytes, newBytes);
  }

  void readRowMajor(std::span<std::byte> tensor) const;
  void writeRowMajor(std::span<const std::byte> tensor) const;

 private:
  GrowthShape shape_;
  size_t capacity_;
  Block block_;
  std::atomic<size_t> used_;
};

}  // namespace lazuli::runtime
