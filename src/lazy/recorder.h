#pragma once

#include <ATen/core/Generator.h>

#include "lazy/executor.h"
#include "lazy/recording.h"

namespace lazuli::lazy {

/// Watches what this thread does on the device, from its construction until `stop`. It changes
/// none of that, but runs what is pending at both ends.
class Recorder {
 public:
  explicit Recorder(std::vector<at::Tensor> arguments);
  ~Recorder() { stop(); }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  /// That of the current work, or null. This and the notes need `graphLock()`.
  static Recorder* current() { return PendingWork::current().recorder; }

  /// Once for each op, when its tensors are claimed.
  void noteUse(c10::ArrayRef<at::Tensor> tensors);
  void noteCall(const TracedOp& call);
  void noteKey(int64_t key, bool isFromDefaultGenerator);
  void noteUpload(const Value& value, int ordinal, std::span<const std::byte> bytes);
  /// Before the read runs what is pending.
  void noteRead(const Storage& storage, Cut cause);
  /// After it has run.
  void noteGraph(int ordinal, const Trace& trace, std::span<const DataNode* const> inputs,
                 std::span<const Value> outputs);

  /// Makes the next upload an input of each replay.
  void letNextUploadVary() { uploadVaries_ = true; }
  size_t graphCount() const { return recording_->graphs.size(); }

  void stop();
  /// Also stops. A replay will make the results again, and will check that each of the `held`
  /// tensors that the call used is still as it was.
  void finish(const std::vector<at::Tensor>& results, const std::vector<at::Tensor>& held);

  /// Stands for the ops, their numbers, and the tensors that they were given. It leaves out where
  /// the graphs were cut, which other threads have a say in.
  const Hash& signature() const { return signature_; }
  /// Why the call cannot be replayed. Empty if it can.
  const std::string& objection() const { return objection_; }
  /// Whether a tensor is still alive that the call made, and that is no result.
  bool leavesTensors() const;
  /// Whether the call wrote to this tensor's storage, or returned a view of it.
  bool writesOrReturns(const at::Tensor& tensor) const;
  std::shared_ptr<Recording> recording() const { return recording_; }

 private:
  void object(const std::string& reason);
  /// Which of the call's random keys it is, if any.
  std::optional<int> keyOf(const Variable& variable) const;
  /// Whether this call's pending ops make it from no tensor and no random number.
  bool isConstant(const Storage& storage) const;
  int numberOf(const at::Tensor& tensor);
  int addSlot(const at::Tensor& tensor);
  std::optional<int> slotOf(const at::Tensor& tensor) const;
  int addValue(const std::shared_ptr<DeviceData>& data);
  int valueOf(const DataNode& node);
  Recording::StoredValue storedIn(const Storage& storage);
  std::vector<Recording::Store> takeStores();
  void addResults(const std::vector<at::Tensor>& results);
  void checkKeys();

  std::shared_ptr<PendingWork> work_;
  std::shared_ptr<Recording> recording_ = std::make_shared<Recording>();
  std::vector<at::Tensor> arguments_;
  at::Generator generatorAtStart_;
  int64_t firstNewStorage_;
  bool uploadVaries_ = false;
  Hash signature_;
  std::string objection_;

  // By the ids of storages.
  std::unordered_map<int64_t, int> numbers_, slots_, firstArguments_;
  std::unordered_map<int64_t, std::weak_ptr<Storage>> newStorages_;
  std::vector<int> storedValues_;  // by slot
  std::map<std::weak_ptr<DeviceData>, int, std::owner_less<>> values_;
  std::unordered_map<int64_t, int> keys_;
};

}  // namespace lazuli::lazy
