#pragma once

#include "runtime/run/loaded_plan.h"

namespace lazuli::runtime {

/// Gives one run the results of its preparations, and repeats those whose inputs have changed.
class Preparer {
 public:
  Preparer(const LoadedPlan& loaded, std::span<const Input> inputs, const RunContext& context)
      : loaded_(loaded), inputs_(inputs), context_(context), contents_(inputs.size()) {}

  /// The address stays valid as long as the pointer is held. `packing` may be null.
  std::shared_ptr<std::byte> resultOf(const Preparation& preparation, const Packing* packing);
  /// Gives a buffer a packed form of itself, so that no run has to make that.
  static void supply(HostBuffer& owner, const PackedLayout& layout,
                     std::shared_ptr<std::byte> packed);
  /// Then the room that they took is not wanted again.
  bool hasShrunkWeights() const { return hasShrunkWeights_; }

 private:
  Hash fingerprintOf(HostBuffer& buffer) const;
  Hash contentsOf(HostBuffer& buffer) const;
  Hash sourcesOf(const Preparation& preparation);
  HostBuffer::Form derive(const Preparation& preparation, const Packing* packing);

  const LoadedPlan& loaded_;
  std::span<const Input> inputs_;
  const RunContext& context_;
  std::vector<std::optional<Hash>> contents_;  ///< By input, so that a run reads each once.
  bool hasShrunkWeights_ = false;
};

}  // namespace lazuli::runtime
