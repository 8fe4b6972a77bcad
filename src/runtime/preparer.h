#pragma once

#include "runtime/program.h"

namespace lazuli::runtime {

/// Gives one run the results of its preparations, and repeats those whose inputs have changed.
class Preparer {
 public:
  Preparer(std::span<const Input> inputs, Statistics& statistics)
      : inputs_(inputs), statistics_(statistics), contents_(inputs.size()) {}

  /// The address stays valid as long as the pointer is held.
  std::shared_ptr<std::byte> resultOf(const Preparation& preparation,
                                      const std::optional<Packing>& packing);

 private:
  Hash sourcesOf(const Preparation& preparation);
  Buffer::Derived derive(const Preparation& preparation, const std::optional<Packing>& packing);

  std::span<const Input> inputs_;
  Statistics& statistics_;
  std::vector<std::optional<Hash>> contents_;  ///< By input, so that a run reads each once.
};

}  // namespace lazuli::runtime
