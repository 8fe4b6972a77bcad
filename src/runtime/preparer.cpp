#include "runtime/preparer.h"

#include <utility>

#include "runtime/fingerprint.h"

namespace lazuli::runtime {
namespace {

Hash fingerprintOf(Buffer& buffer) { return fingerprint({buffer.data(), buffer.size()}); }

Hash contentsOf(Buffer& buffer) {
  return buffer.isBorrowed() ? fingerprintOf(buffer) : Hash().add(buffer.version());
}

}  // namespace

std::shared_ptr<std::byte> Preparer::resultOf(const Preparation& preparation,
                                              const std::optional<Packing>& packing) {
  Buffer& owner = *inputs_[preparation.inputs[0]].buffer;
  if (!preparation.program && !packing) return owner.share();
  Hash recipe = preparation.recipe;
  if (packing) recipe.add(packing->layout);
  if (auto* kept = owner.derived().find(recipe); kept && kept->sources == sourcesOf(preparation))
    return kept->data;
  ++statistics_.packed;
  return owner.derived().insert(recipe, derive(preparation, packing)).data;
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

Buffer::Derived Preparer::derive(const Preparation& preparation,
                                 const std::optional<Packing>& packing) {
  std::vector<Input> operands;
  Hash sources;
  for (int input : preparation.inputs) {
    std::shared_ptr<Buffer> buffer = inputs_[input].buffer;
    bool isBorrowed = buffer->isBorrowed();
    // Another thread may be writing, and the result must belong to the bytes of its fingerprint.
    if (isBorrowed) {
      auto original = std::exchange(buffer, std::make_shared<Buffer>(buffer->size()));
      copyBytes(original->data(), {buffer->data(), buffer->size()});
    }
    sources.add(isBorrowed ? fingerprintOf(*buffer) : contentsOf(*buffer));
    operands.push_back({buffer});
  }
  std::shared_ptr<Buffer> result = preparation.program
                                       ? preparation.program->run(operands, {}, statistics_)[0]
                                       : operands[0].buffer;
  if (packing) {
    auto plain = std::exchange(result, std::make_shared<Buffer>(packing->bytes));
    packing->pack(plain->data(), result->data());
    if (plain == inputs_[preparation.inputs[0]].buffer)
      plain->shed([unpack = packing->unpack, packed = result->share()](std::byte* bytes) {
        unpack(bytes, packed.get());
      });
  }
  return {sources, result->share()};
}

}  // namespace lazuli::runtime
