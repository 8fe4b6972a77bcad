#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace lazuli::runtime {

/// Memory that is needed from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes;
  int first, last;
};

struct ArenaLayout {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

/// Places the lifetimes in one block so that those that overlap in time do not overlap in memory.
ArenaLayout packArena(std::span<const Lifetime> lifetimes);

}  // namespace lazuli::runtime
