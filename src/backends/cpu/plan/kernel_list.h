#pragma once

#include <map>

#include "backends/cpu/plan/loop_nest.h"

namespace lazuli::cpu {

/// The kernels that a plan calls, by their numbers. Each is there once.
class KernelList {
 public:
  explicit KernelList(runtime::InstructionSet isa) : isa(isa) {}

  runtime::KernelLaunch add(LoopNest nest) {
    runtime::KernelLaunch launch = extractArguments(nest);
    auto [entry, isNew] = numbers_.try_emplace(nest.signature(), int(nests.size()));
    if (isNew) nests.push_back(std::move(nest));
    launch.kernel = entry->second;
    return launch;
  }

  const runtime::InstructionSet isa;
  std::vector<LoopNest> nests;

 private:
  std::map<Hash, int> numbers_;
};

}  // namespace lazuli::cpu
