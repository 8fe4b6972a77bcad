#pragma once

#include <c10/util/flat_hash_map.h>

#include "lazy/storage.h"

namespace lazuli::lazy {

/// The part of the current work that the storages and checks of one device need. It holds those,
/// since Python may free them while it runs.
class PendingGraph {
 public:
  explicit PendingGraph(int ordinal);

  /// Gives the storages their values. It lets go of the lock meanwhile.
  void run();

  /// In the order of the program.
  const std::vector<const OpNode*>& ops() const { return ops_; }

 private:
  void collect();
  void assignRoles();
  BufferPtr onBackend(DeviceData& data) const;
  int numberOf(const ltc::Output& output) const;
  int outputOf(const Value& root) const;

  PendingWork& work_ = PendingWork::current();
  GraphCache* engine_ = engine();
  int ordinal_;
  std::vector<std::shared_ptr<Storage>> storages_;
  std::vector<std::shared_ptr<const OpNode>> checks_;
  std::vector<Value> roots_;
  std::vector<const OpNode*> ops_;
  std::vector<const DataNode*> inputs_;
  ska::flat_hash_map<const ltc::Node*, int> numbers_;  // of each node's first output
  Trace trace_;
};

}  // namespace lazuli::lazy
