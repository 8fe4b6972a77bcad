#pragma once

#include <optional>

#include "support/shape.h"

namespace lazuli {

/// The elements of a storage that a tensor sees.
struct Window {
  Shape shape, strides;
  Size offset;

  /// One past the last element, or 0 if there is none.
  Size end() const;
};

/// A window, restated as plain view ops on the contiguous tensor that fills its storage.
///
/// For a base of shape [4, 6], the window with shape [3, 2], strides [1, 12] and offset 7 is
/// `base.view(2, 12)[0:2, 7:10].view(2, 3).permute(1, 0)`.
struct WindowSteps {
  Shape grid;                   ///< 1. Reshape the base to this.
  Shape starts, counts, steps;  ///< 2. Slice each dimension.
  Shape sorted;                 ///< 3. Reshape to this, which has 1 where the window repeats.
  Ints permutation;             ///< 4. Permute. Broadcasting then gives the window's shape.
};

/// Empty if the window is irregular, as one that overlaps itself is. It must lie within the base.
std::optional<WindowSteps> findWindowSteps(const Shape& base, const Window& window);

}  // namespace lazuli
