#include "bindings/overlaps.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>

#include "bindings/tensors.h"

namespace lazuli::bindings {
namespace {

struct AddressRange {
  uintptr_t begin, end;
  size_t tensor;
};

bool hasPlainMemory(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && tensor.has_storage() && tensor.numel() > 0 &&
         tensor.unsafeGetTensorImpl()->storage_initialized();
}

}  // namespace

std::vector<std::pair<size_t, size_t>> overlaps(std::span<const at::Tensor> tensors,
                                                std::span<const size_t> written) {
  if (written.empty()) return {};
  std::vector<bool> isWritten(tensors.size());
  for (size_t i : written) {
    require(i < tensors.size(), "there is no argument {} among {}", i, tensors.size());
    isWritten[i] = true;
  }
  std::vector<AddressRange> ranges;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor& tensor = tensors[i];
    if (!hasPlainMemory(tensor)) continue;
    auto begin = reinterpret_cast<uintptr_t>(addressOf(tensor));
    size_t bytes =
        at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
    ranges.push_back({begin, begin + bytes, i});
  }
  std::ranges::sort(ranges, {}, &AddressRange::begin);
  std::vector<std::pair<size_t, size_t>> pairs;
  for (auto first = ranges.begin(); first != ranges.end(); ++first) {
    for (auto next = first + 1; next != ranges.end() && next->begin < first->end; ++next) {
      auto [low, high] = std::minmax(first->tensor, next->tensor);
      if (isWritten[low])
        pairs.emplace_back(low, high);
      else if (isWritten[high])
        pairs.emplace_back(high, low);
    }
  }
  std::ranges::sort(pairs);
  return pairs;
}

}  // namespace lazuli::bindings
