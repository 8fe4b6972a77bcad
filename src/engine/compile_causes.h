// Why a graph has to be compiled, in the words of `lazuli.report()`.

#pragma once

#include <mutex>

#include "engine/generalize.h"
#include "support/lru_cache.h"

namespace lazuli {

/// Why `latest`, a compiled form of `graph`, does not serve. If its sizes must be exact, the new
/// one is logged. `site` is where the graph was cut.
Event explainMiss(const Specialization& latest, const Graph& graph, const Variables& variables,
                  const Site& site, bool isExact);

/// Tells a graph that is new from one that has the ops of an earlier one, with other settings.
class KnownOutlines {
 public:
  explicit KnownOutlines(size_t capacity) : structures_(capacity) {}

  /// For a graph whose structure has not been compiled.
  Event explain(const Graph& graph, const Site& site);
  void clear();

 private:
  std::mutex mutex_;
  /// The calls' structures in the latest graph with each sequence of ops.
  LruCache<std::vector<Hash>> structures_;
};

}  // namespace lazuli
