#pragma once

#include <memory>

#include "support/dtype.h"
#include "support/shape.h"

namespace lazuli::targets {

/// The elements of a contiguous tensor.
struct Weight {
  DType dtype;
  Ints shape;
  std::shared_ptr<const std::byte> data;

  size_t bytes() const { return numel(toShape(shape)).example() * byteWidth(dtype); }
};

}  // namespace lazuli::targets
