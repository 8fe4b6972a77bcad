#include "runtime/core/growing_block.h"

#include <cstring>

namespace lazuli::runtime {
namespace {

/// Calls `visit` with each run's offset in a row-major tensor of so many bytes, and in the block.
void forEachRun(const GrowthShape& shape, size_t bytes, const auto& visit) {
  for (size_t offset = 0, sequence = 0; offset < bytes; ++sequence)
    for (size_t at = sequence * shape.runBytes; at < bytes; offset += shape.runBytes) {
      visit(offset, at);
      at += shape.sequences * shape.runBytes;
    }
}

}  // namespace

void GrowingBlock::readRowMajor(std::span<std::byte> tensor) const {
  forEachRun(shape_, tensor.size(), [&](size_t offset, size_t at) {
    std::memcpy(&tensor[offset], data() + at, shape_.runBytes);
  });
}

void GrowingBlock::writeRowMajor(std::span<const std::byte> tensor) const {
  forEachRun(shape_, tensor.size(), [&](size_t offset, size_t at) {
    std::memcpy(data() + at, &tensor[offset], shape_.runBytes);
  });
}

}  // namespace lazuli::runtime
