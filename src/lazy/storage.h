// A lazy tensor is an ordinary strided tensor whose storage is one of LTC's lazy tensors. Views
// are therefore PyTorch's own, and a write replaces the storage's value for every alias at once.

#pragma once

#include <c10/core/Allocator.h>
#include <c10/util/DimVector.h>
#include <torch/csrc/lazy/core/tensor.h>

#include "lazy/ir.h"

namespace lazuli::lazy {

/// PyTorch has no autocast key for lazy tensors, so they carry one that it leaves to a backend
/// outside its tree. `_compat/patches.py` switches it together with the CPU's.
inline constexpr c10::DispatchKey kAutocastKey = c10::DispatchKey::AutocastIPU;
inline constexpr c10::DispatchKeySet kTensorKeys{c10::DispatchKey::Lazy, kAutocastKey};

/// The contents of a storage: a tensor that fills it with these dense strides.
struct Contents {
  Value value;  ///< Null if nothing has been written.
  c10::DimVector strides;
  int64_t since = 0;  ///< The sequence number of the first node that could read them.

  static Contents contiguous(Value value);
  /// Whether they are a buffer, exactly as it is, so that nothing remains to be computed.
  bool isSettled() const;
  DeviceData* data() const;
};

class Storage : public ltc::LazyTensor::Data, public std::enable_shared_from_this<Storage> {
 public:
  Storage(size_t bytes, int ordinal) : Data(ltc::BackendDevice()), bytes(bytes), ordinal(ordinal) {}
  ~Storage() override;

  static Storage& of(const at::Tensor& tensor);
  static Storage& of(const c10::Storage& storage);
  static c10::Allocator* allocator();

  /// The work that has changed it and has not run. Null if there is none.
  const std::shared_ptr<PendingWork>& owner() const { return owner_; }
  /// Makes the current work its owner, unless it has one, until it next changes.
  void reserve();

  /// Raises the error that lost them, if they are lost.
  const Contents& contents() const;
  void assign(Contents contents);
  /// What it held before, as far back as a failure could take it.
  const std::vector<Contents>& history() const { return history_; }
  void forgetHistory();
  /// Restores the latest earlier contents that are `wanted`, if there are any.
  bool goBackTo(const std::function<bool(const Contents&)>& wanted);
  /// Takes the place of one of the same layout, so that a failure can go back to what that held.
  void succeed(const Storage& earlier);
  /// The `since` of its first contents.
  int64_t firstWritten() const { return firstWritten_; }

  /// Drops the contents, because `failure` kept them from being computed.
  void lose(std::shared_ptr<Failure> failure);
  bool isLost() const { return bool(failure_); }

  size_t bytes;
  const int ordinal;

 private:
  void hold(Contents contents);
  void remember(const Contents& contents, size_t place);
  void noteChange();

  Contents contents_;
  int64_t firstWritten_ = 0;
  std::vector<Contents> history_;
  std::shared_ptr<PendingWork> owner_;
  std::shared_ptr<Failure> failure_;
};

}  // namespace lazuli::lazy
