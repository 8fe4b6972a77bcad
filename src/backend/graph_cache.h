#pragma once

#include "backend/generalize.h"
#include "support/lru_cache.h"

namespace lazuli {

/// Runs traces on a backend, compiling only those that no earlier compilation covers.
class GraphCache {
 public:
  explicit GraphCache(Backend& backend) : backend_(backend) {}

  /// `site` is where the graph was cut.
  std::vector<BufferPtr> run(int device, const Trace& trace, std::span<const BufferPtr> inputs,
                             const Site& site);
  /// The torch-dialect text of the graph that ran last, or null.
  std::shared_ptr<const std::string> lastGraph() const { return lastGraph_; }

 private:
  struct Variant {
    Specialization specialization;
    std::unique_ptr<Executable> executable;
    std::shared_ptr<const std::string> text;
  };
  /// The compiled forms of one structure, from the most specialised.
  struct Family {
    Generalizer generalizer;
    std::vector<Variant> variants;
  };
  static constexpr size_t kFamilies = 512, kVariants = 32;

  Variant& findOrCompile(const Trace& trace, const Variables& variables, const Site& site);

  Backend& backend_;
  LruCache<Hash, Family> families_{kFamilies};
  std::shared_ptr<const std::string> lastGraph_;
};

}  // namespace lazuli
