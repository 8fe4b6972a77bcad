#pragma once

#include <functional>

#include "runtime/platform/machine.h"
#include "support/hash.h"
#include "support/shape.h"

namespace lazuli::runtime {

/// Names the order in which a packed weight lies. Files hold weights in the first kinds, so a
/// change to one of those is a new kind, and the old one must still unpack.
struct PackedLayout {
  enum Kind : uint8_t {
    Panels,      ///< Depth, columns, and the plain strides down and across.
    Filter,      ///< As `conv/filter_packing.h` says.
    Quantized,   ///< Whether it lists outliers, then the plain shape and strides.
    ZeroPoints,  ///< The same.
    Scales,      ///< The same.
    // These depend on the machine, and their numbers only tell them apart.
    GroupedFilter = 64,
    GeneralFilter,
    Library,
    PairedFilter,
  } kind;
  Ints numbers;

  bool suitsFiles() const { return kind <= Scales; }
  Hash hash() const {
    Hash all = Hash().add(kind);
    for (int64_t number : numbers) all.add(number);
    return all;
  }
  bool operator==(const PackedLayout&) const = default;
};

/// A layout that a step wants a prepared slot in, instead of its plain one.
struct Packing {
  PackedLayout layout;
  size_t bytes;
  std::function<void(std::byte* plain, std::byte* packed)> pack, unpack;
  /// For a layout that takes fewer than `bytes` for some values.
  std::function<size_t(const std::byte* plain)> bytesFor;
  /// Each run looks its weights up by this.
  Hash key = layout.hash();
};

/// A function of two arrays of floats, as `Packing` wants it.
auto asBytes(auto function) {
  return [function](std::byte* first, std::byte* second) {
    function(reinterpret_cast<float*>(first), reinterpret_cast<float*>(second));
  };
}

}  // namespace lazuli::runtime
