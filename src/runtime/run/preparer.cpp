#include "runtime/run/preparer.h"

#include <utility>

#include "runtime/platform/fingerprint.h"

namespace lazuli::runtime {

Hash Preparer::fingerprintOf(HostBuffer& buffer) const {
  return fingerprint(context_.machine, {buffer.bytes().get(), buffer.size()});
}

Hash Preparer::contentsOf(HostBuffer& buffer) const {
  return buffer.isBorrowed() ? fingerprintOf(buffer) : Hash().add(buffer.version());
}

std::shared_ptr<std::byte> Preparer::resultOf(const Preparation& preparation,
                                              const Packing* packing) {
  HostBuffer& owner = *inputs_[preparation.inputs[0]].buffer;
  if (!preparation.subplan && !packing) return owner.bytes();
  Hash recipe = preparation.recipe;
  if (packing) recipe.add(packing->key);
  auto findCurrent = [&] {
    std::optional<HostBuffer::Form> kept = owner.findForm(recipe);
    return kept && kept->sources == sourcesOf(preparation) ? kept : std::nullopt;
  };
  if (auto kept = findCurrent()) return kept->data;
  auto lock = owner.lockForDeriving();
  if (auto kept = findCurrent()) return kept->data;
  ++context_.statistics.packed;
  HostBuffer::Form form = derive(preparation, packing);
  owner.keepForm(recipe, form);
  return form.data;
}

void Preparer::supply(HostBuffer& owner, const PackedLayout& layout,
                      std::shared_ptr<std::byte> packed) {
  owner.keepForm(Hash().add(layout.hash()),
                 {Hash().add(Hash().add(owner.version())), std::move(packed)});
}

Hash Preparer::sourcesOf(const Preparation& preparation) {
  Hash sources;
  for (int input : preparation.inputs) {
    std::optional<Hash>& contents = contents_[input];
    if (!contents) contents = contentsOf(*inputs_[input].buffer);
    sources.add(*contents);
  }
  return sources;
}

HostBuffer::Form Preparer::derive(const Preparation& preparation, const Packing* packing) {
  if (context_.poll) context_.poll();
  std::vector<Input> operands;
  Hash sources;
  for (int input : preparation.inputs) {
    std::shared_ptr<HostBuffer> buffer = inputs_[input].buffer;
    bool isBorrowed = buffer->isBorrowed();
    // Another thread may be writing, and the result must belong to the bytes of its fingerprint.
    if (isBorrowed) {
      auto original = std::exchange(buffer, std::make_shared<HostBuffer>(buffer->size()));
      copyBytes(context_.machine, original->bytes().get(), {buffer->bytes().get(), buffer->size()});
    }
    sources.add(isBorrowed ? fingerprintOf(*buffer) : contentsOf(*buffer));
    operands.push_back({buffer});
  }
  std::shared_ptr<HostBuffer> result = operands[0].buffer;
  if (preparation.subplan)
    result = loaded_.subplan(*preparation.subplan).run(operands, context_.unwatched())[0];
  if (!packing) return {sources, result->bytes()};

  size_t bytes = packing->bytesFor ? packing->bytesFor(result->bytes().get()) : packing->bytes;
  std::shared_ptr<std::byte> packed = HostBuffer(bytes).bytes();
  hasShrunkWeights_ |= bytes < packing->bytes && result == inputs_[preparation.inputs[0]].buffer;
  packing->pack(result->bytes().get(), packed.get());
  if (result == inputs_[preparation.inputs[0]].buffer)
    result->shed(
        [unpack = packing->unpack, packed](std::byte* bytes) { unpack(bytes, packed.get()); });
  return {sources, packed};
}

}  // namespace lazuli::runtime
