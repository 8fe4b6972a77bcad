#pragma once

#include <ATen/core/Tensor.h>

#include <span>

namespace lazuli::bindings {

/// The pairs of a written tensor and another one whose ranges of addresses meet, in order. Tensors
/// that are undefined, or have no plain memory on the host, are in none.
std::vector<std::pair<size_t, size_t>> overlaps(std::span<const at::Tensor> tensors,
                                                std::span<const size_t> written);

}  // namespace lazuli::bindings
