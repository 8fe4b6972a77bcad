#pragma once

#include "lazy/recording.h"

namespace lazuli::lazy {

/// One run of a recording, a graph at a time. It belongs to the thread that began it.
class Replay {
 public:
  /// Whether the tensors are as the recording needs them.
  static bool accepts(std::shared_ptr<Recording> recording, std::vector<at::Tensor> arguments);
  /// Null if they are not. `uploads` has a contiguous CPU tensor
  /// for each upload that varies.
  static std::unique_ptr<Replay> begin(std::shared_ptr<Recording> recording,
                                       std::vector<at::Tensor> arguments,
                                       const std::vector<at::Tensor>& uploads);

  /// A graph that fails has changed nothing.
  void runNextGraph();
  std::vector<at::Tensor> finish();

  Replay(std::shared_ptr<const Recording> recording, std::vector<at::Tensor> arguments);

 private:
  bool load();
  bool findStorages();
  bool checkBindings();
  bool loadValues();
  void upload(const std::vector<at::Tensor>& varying);
  bool mayDonate(const Recording::Graph& graph) const;
  void assign(Storage& storage, const Recording::StoredValue& stored) const;
  void store(const std::vector<Recording::Store>& stores) const;

  std::shared_ptr<const Recording> recording_;
  std::vector<at::Tensor> arguments_;
  std::vector<c10::Storage> storages_;
  std::vector<std::shared_ptr<DeviceData>> values_;
  std::vector<at::Tensor> written_;
  Ints keys_;
  size_t graphsRun_ = 0;
  /// By value. Its buffer may then be another value too, and must not be overwritten.
  std::vector<bool> isShared_;
};

}  // namespace lazuli::lazy
