#pragma once

#include "backend/generalize.h"
#include "support/lru_cache.h"

namespace lazuli {

/// Runs graphs on a backend, compiling only those that no earlier compilation covers.
class GraphCache {
 public:
  explicit GraphCache(std::unique_ptr<Backend> backend)
      : backend_(std::move(backend)),
        deviceCount_(backend_->deviceCount()),
        keyMask_(backend_->target() == "tosa" ? INT32_MAX : -1) {}

  Backend& backend() const { return *backend_; }
  /// These two need no lock.
  int deviceCount() const { return deviceCount_; }
  /// The bits of a random key that the backend's integers hold.
  int64_t keyMask() const { return keyMask_; }
  /// `op` may have an overload, as in `aten::add.Tensor`.
  bool declines(std::string_view op) const {
    return backend_->declines(op.substr(0, op.find('.')));
  }

  /// Throws `Error` if it is called from the backend's own code.
  void requireIdle() const;
  void forgetGraphs() { families_.clear(); }

  /// What a compiled graph is. Its sizes may be symbols.
  struct Description {
    std::string text;  ///< Before it was lowered.
    ops::Tensors results;
    bool takesKey;
    /// Its one result is a size that depends on the data, and that it must know to go on.
    bool isProbe;
  };

  struct Run {
    std::shared_ptr<const Description> graph;
    Ints symbols;
  };

  /// `site` is where the graph was cut.
  std::vector<BufferPtr> run(int device, const Graph& graph, std::vector<Argument> arguments,
                             const Site& site);

  /// Its graph is null if there has been none.
  const Run& lastRun() const { return lastRun_; }

 private:
  struct Variant {
    Specialization specialization;
    std::unique_ptr<Executable> executable;
    std::shared_ptr<const Description> description;
  };

  /// The compiled forms of one structure, from the most specialised.
  struct Family {
    Generalizer generalizer;
    std::vector<Variant> variants;
  };

  static constexpr size_t kFamilies = 512, kVariants = 32;

  Variant& findOrCompile(const Graph& graph, const Variables& variables, const Site& site);

  std::unique_ptr<Backend> backend_;
  int deviceCount_;
  int64_t keyMask_;
  bool isBusy_ = false;
  LruCache<Hash, Family> families_{kFamilies};
  Run lastRun_;
};

}  // namespace lazuli
