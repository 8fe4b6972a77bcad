// A lazy tensor is an ordinary strided tensor whose storage is one of LTC's lazy tensors. Views
// are therefore PyTorch's own, and a write replaces the storage's value for every alias at once.

#pragma once

#include <c10/core/Allocator.h>
#include <torch/csrc/lazy/core/tensor.h>

#include "lazy/ir.h"

namespace lazuli::lazy {

/// PyTorch has no autocast key for lazy tensors, so they carry one that it leaves to a backend
/// outside its tree. `_patches.py` switches it together with the CPU's.
inline constexpr c10::DispatchKey kAutocastKey = c10::DispatchKey::AutocastIPU;
inline constexpr c10::DispatchKeySet kTensorKeys{c10::DispatchKey::Lazy, kAutocastKey};

/// The contents of a storage: a tensor that fills it with these dense strides.
struct Contents {
  Value value;  ///< Null if nothing has been written.
  Shape strides;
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
  static c10::Allocator* allocator();
  /// Those of one device whose contents are not settled, from the oldest. Empty if no device has
  /// any.
  static std::vector<std::shared_ptr<Storage>> pending();

  /// Raises the error that lost them, if they are lost.
  const Contents& contents() const;
  void assign(Contents contents);
  /// What it held before, back to when it was last settled.
  const std::vector<Contents>& history() const { return history_; }

  /// Drops the contents, because `error` kept them from being computed.
  void lose(const std::string& error);
  bool isLost() const { return !error_.empty(); }

  size_t bytes;
  const int ordinal;

 private:
  Contents contents_;
  std::vector<Contents> history_;
  std::string error_;
};

}  // namespace lazuli::lazy
