#pragma once

#include <functional>
#include <map>
#include <set>

#include "support/dtype.h"
#include "support/hash.h"
#include "support/shape.h"

namespace lazuli::runtime {

/// A strided tensor in one of a program's slots. Strides and offset count elements.
struct View {
  int slot;
  DType dtype;
  Shape shape, strides;
  Size offset;
};

/// What a run adds to the counters.
struct Statistics {
  int packed = 0;            ///< Preparations that had to be done.
  int winogradDeclined = 0;  ///< Convolutions whose values called for the direct method.
};

/// Where the slots are in one run.
struct Frame {
  std::byte* const* slots;
  std::byte* scratch;  ///< Any step may use it, and none may expect it to keep anything.
  /// For each slot in `Binding::borrowed`, its plain form, even if the slot itself is packed.
  std::byte* const* plainSlots;
  Statistics* statistics;
};

using Task = std::function<void(const Frame&)>;

/// A layout that a step wants a prepared slot in, instead of its plain one.
struct Packing {
  Hash layout;
  size_t bytes;
  std::function<void(std::byte* plain, std::byte* packed)> pack, unpack;
};

/// What a step tells the profiler.
struct Cost {
  std::string detail;
  int64_t operations = 0;
};

/// The sizes for which a step is bound, and what it asks of each run.
struct Binding {
  struct Address {
    int slot;
    int64_t bytes;
    std::byte* in(const Frame& frame) const { return frame.slots[slot] + bytes; }
    std::byte* plainIn(const Frame& frame) const { return frame.plainSlots[slot] + bytes; }
  };

  Address address(const View& view) const {
    return {view.slot, view.offset.evaluate(symbols) * byteWidth(view.dtype)};
  }
  std::optional<Address> address(const std::optional<View>& view) const {
    return view ? std::optional(address(*view)) : std::nullopt;
  }
  void needScratch(size_t bytes) { scratchBytes = std::max(scratchBytes, bytes); }
  bool isPrepared(const View& view) const { return packings.contains(view.slot); }
  bool isBorrowed(const View& view) const { return borrowed.contains(view.slot); }

  std::span<const int64_t> symbols;
  size_t scratchBytes = 0;
  std::map<int, std::optional<Packing>> packings;  ///< An entry for each prepared slot.
  /// The prepared slots whose plain form is someone else's. Each run has to read all of that to
  /// know whether a packed form still holds, so packing must gain more than this costs.
  std::set<int> borrowed;
  Cost cost;  ///< Of the step that is being bound.
};

/// One call of a program. It does all that can fail for lack of resources when it is bound, so
/// that its task can only fail if it is a check.
using Step = std::function<Task(Binding&)>;

}  // namespace lazuli::runtime
