#include "lazy/packed_sequences.h"

#include <ATen/ops/_pack_padded_sequence_native.h>
#include <ATen/ops/_pad_packed_sequence_native.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/where.h>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;

/// PyTorch's own code gets a tensor with no features, to check the lengths and convert them.
Tensor withoutFeatures(c10::IntArrayRef sizes) {
  Ints shape = sizes.vec();
  shape.push_back(1);
  return at::empty(shape, at::TensorOptions(at::kMeta));
}

std::tuple<Tensor, Tensor> packPadded(const Tensor& x, const Tensor& lengths, bool isBatchFirst) {
  TORCH_CHECK(x.dim() >= 2 && x.numel() > 0, "Cannot pack empty tensors.");
  const Tensor padded = isBatchFirst ? x.transpose(0, 1) : x;
  const Tensor batchSizes = std::get<1>(at::native::_pack_padded_sequence(
      withoutFeatures(padded.sizes().slice(0, 2)), lengths, false));
  return {Packing(batchSizes, x.device()).pack(padded.narrow(0, 0, batchSizes.size(0))),
          batchSizes};
}

std::tuple<Tensor, Tensor> padPacked(const Tensor& packed, const Tensor& batchSizes,
                                     bool isBatchFirst, const at::Scalar& padding, int64_t steps) {
  auto [model, lengths] = at::native::_pad_packed_sequence(withoutFeatures(packed.size(0)),
                                                           batchSizes, false, padding, steps);
  const Packing packing(batchSizes, packed.device());
  Ints shape = packing.active.sizes().vec();
  shape.resize(packed.dim() + 1, 1);
  Tensor padded =
      packing.pad(packed).masked_fill(packing.active.view(shape).logical_not(), padding);
  if (model.size(0) > padded.size(0)) {
    shape = padded.sizes().vec();
    shape[0] = model.size(0);
    padded = padded.new_full(shape, padding).slice_scatter(padded, 0, 0, padded.size(0));
  }
  return {isBatchFirst ? padded.transpose(0, 1) : padded, lengths};
}

}  // namespace

Packing::Packing(const Tensor& batchSizes, c10::Device device) {
  const Tensor isActive =
      at::arange(batchSizes[0].item<int64_t>(), batchSizes.options()).lt(batchSizes.unsqueeze(1));
  active = isActive.unsqueeze(2).to(device);
  places_ = isActive.flatten().nonzero().flatten().to(device);
  rows_ = isActive.flatten().cumsum(0).sub(1).to(device);
}

Tensor Packing::pack(const Tensor& padded) const {
  return padded.flatten(0, 1).index_select(0, places_);
}

Tensor Packing::pad(const Tensor& packed) const {
  return packed.index_select(0, rows_).unflatten(0, active.sizes().slice(0, 2));
}

void registerPackedSequences() {
  for (c10::DispatchKey key : {c10::DispatchKey::AutogradLazy, c10::DispatchKey::Lazy})
    library("aten", key)
        .impl("_pack_padded_sequence", packPadded)
        .impl("_pad_packed_sequence", padPacked);
}

}  // namespace lazuli::lazy
