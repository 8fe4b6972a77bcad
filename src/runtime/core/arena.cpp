#include "runtime/core/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "runtime/platform/memory.h"

namespace lazuli::runtime {

ArenaLayout packArena(std::span<const Lifetime> lifetimes) {
  std::vector<size_t> order(lifetimes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return lifetimes[i].first; });

  // Each goes into the lowest gap that holds it, which keeps the memory in use small and warm.
  struct Tenant {
    size_t end;
    int last;
  };
  std::map<size_t, Tenant> tenants;
  ArenaLayout layout{std::vector<size_t>(lifetimes.size())};
  for (size_t i : order) {
    size_t bytes = (lifetimes[i].bytes / kAlignment + 1) * kAlignment, offset = 0;
    std::erase_if(tenants,
                  [&](const auto& entry) { return entry.second.last < lifetimes[i].first; });
    for (const auto& [start, tenant] : tenants) {
      if (offset + bytes <= start) break;
      offset = tenant.end;
    }
    tenants[offset] = {offset + bytes, lifetimes[i].last};
    layout.offsets[i] = offset;
    layout.bytes = std::max(layout.bytes, offset + bytes);
  }
  return layout;
}

}  // namespace lazuli::runtime
