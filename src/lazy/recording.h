// What one call of a captured function did on the device, in a form that can be done again.
//
// Its buffers are numbered, and called values. `cache[i] = relu(x @ w)` is recorded as
//
//     slot 0: argument 0, loads value 0          x
//     slot 1: held, loads value 1                w
//     slot 2: held, loads value 2                cache
//     graph of the values 0, 1, 2, which gives value 3 and stores it in slot 2
//
// `recorder.h` makes a recording, and `replay.h` runs it.

#pragma once

#include <deque>

#include "lazy/storage.h"

namespace lazuli::lazy {

/// How a tensor sees its storage.
struct TensorLayout {
  explicit TensorLayout(const c10::TensorImpl& tensor)
      : sizes(tensor.sizes().vec()),
        strides(tensor.strides().vec()),
        offset(tensor.storage_offset()),
        dtype(tensor.dtype()),
        requiresGrad(tensor.requires_grad()),
        isPlain(!tensor.is_conj() && !tensor.is_neg()) {}

  bool describes(const c10::TensorImpl& tensor) const {
    return tensor.sizes() == sizes && tensor.strides() == strides &&
           tensor.storage_offset() == offset && tensor.dtype() == dtype &&
           tensor.requires_grad() == requiresGrad &&
           (!tensor.is_conj() && !tensor.is_neg()) == isPlain;
  }

  Ints sizes, strides;
  int64_t offset;
  caffe2::TypeMeta dtype;
  bool requiresGrad, isPlain;
};

struct Recording {
  static constexpr int kNone = -1;

  /// A storage that was there before the call.
  struct Slot {
    c10::weak_intrusive_ptr<c10::StorageImpl> held;
    int argument;  ///< If it has one, that gives the storage, and `held` does not.
    size_t bytes;
    int ordinal;
    int value;  ///< None if nothing had been written to it.
    bool isWritten = false;
  };
  /// A tensor that must still see a slot as it did. It is an argument, or else `held`.
  struct Binding {
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> held;
    int argument, slot;
    TensorLayout layout;
  };
  struct Upload {
    int value, ordinal;
    std::vector<std::byte> bytes;
    bool varies;  ///< Then each replay brings other bytes.
  };
  struct StoredValue {
    int value;
    ltc::Shape shape;
  };
  struct Store {
    int slot;
    StoredValue stored;
  };
  struct Graph {
    int ordinal;
    Site site;
    std::deque<TracedOp> ops;  ///< Those that `trace` points to.
    Trace trace;
    Hash structure;
    Variables variables;
    std::vector<std::pair<size_t, int>> keys;  ///< Each variable that is a random key, and which.
    std::vector<int> inputs, outputs;
    std::vector<Store> stores;
  };
  /// A storage that the call made, and a result sees.
  struct NewStorage {
    size_t bytes;
    int ordinal;
    StoredValue stored;
  };
  struct Result {
    int storage;  ///< The new ones are numbered after the slots.
    TensorLayout layout;
  };

  GraphCache* engine;
  int values = 0, keys = 0;
  std::vector<Slot> slots;
  std::vector<Binding> bindings;
  std::vector<Upload> uploads;
  std::deque<Graph> graphs;
  std::vector<Store> lastStores;  ///< Copies after the last graph.
  std::vector<NewStorage> newStorages;
  std::vector<Result> results;
};

}  // namespace lazuli::lazy
