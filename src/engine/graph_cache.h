#pragma once

#include <unistd.h>

#include <mutex>

#include "engine/compile_causes.h"
#include "engine/generalize.h"
#include "support/lru_cache.h"

namespace lazuli {

/// Runs graphs on a backend, compiling only those that no earlier compilation covers. Any number
/// of threads may use it. A compilation holds up only those with a graph of the same structure.
class GraphCache {
 public:
  explicit GraphCache(std::unique_ptr<Backend> backend, ops::KeptOps kept = {})
      : backend_(std::move(backend)),
        kept_(std::move(kept)),
        deviceCount_(backend_->deviceCount()),
        keyMask_(backend_->target() == "tosa" ? INT32_MAX : -1) {}

  Backend& backend() const { return *backend_; }
  const ops::KeptOps& kept() const { return kept_; }
  int deviceCount() const { return deviceCount_; }
  /// The bits of a random key that the backend's integers hold.
  int64_t keyMask() const { return keyMask_; }
  /// `op` may have an overload, as in `aten::add.Tensor`.
  bool declines(std::string_view op) const {
    return backend_->declines(op.substr(0, op.find('.')));
  }

  /// Whether this process is the child of a fork, and the backend cannot serve it.
  bool isLostToFork() const { return !survivesFork_ && getpid() != process_; }

  void forgetGraphs();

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

  struct Outcome {
    Run run;
    std::vector<BufferPtr> results;
  };

  /// `site` is where the graph was cut.
  Outcome run(int device, const Graph& graph, std::vector<Argument> arguments, const Site& site);

  /// Its graph is null if there has been none.
  Run lastRun() const;

 private:
  struct Variant {
    Specialization specialization;
    std::unique_ptr<Executable> executable;
    std::shared_ptr<const Description> description;
  };
  /// From the most specialised.
  using Variants = std::vector<std::shared_ptr<const Variant>>;

  /// The compiled forms of one structure.
  struct Family {
    std::mutex compiling;  ///< Guards the generalizer.
    Generalizer generalizer;
    std::shared_ptr<const Variants> variants = std::make_shared<Variants>();
  };
  using Families = LruCache<std::shared_ptr<Family>>;

  static constexpr size_t kFamilies = 512, kVariants = 32;
  /// Where each shape is compiled, the small graphs around a decoder have one for each length.
  static constexpr size_t kSmallVariants = 4096, kSmallText = 32 << 10;

  std::shared_ptr<Family> familyOf(const Graph& graph);
  std::shared_ptr<const Variants> variantsOf(const Family& family) const;
  std::shared_ptr<const Variant> findOrCompile(const Graph& graph, const Variables& variables,
                                               const Site& site);
  Variant compile(const Graph& graph, Specialization specialization, const Variables& variables);

  const std::unique_ptr<Backend> backend_;
  const ops::KeptOps kept_;
  const int deviceCount_;
  const int64_t keyMask_;
  const bool survivesFork_ = backend_->survivesFork();
  const pid_t process_ = getpid();
  KnownOutlines outlines_{kFamilies};

  /// Guards what follows, and each family's variants. An executable is never destroyed under it,
  /// since that may wait for its backend.
  mutable std::mutex mutex_;
  Families families_{kFamilies};
  Run lastRun_;
};

}  // namespace lazuli
