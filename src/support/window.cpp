#include "support/window.h"

#include <algorithm>
#include <numeric>

namespace lazuli {
namespace {

/// A dimension of the grid, with its slice.
struct Axis {
  Size extent, start, count, step;
};

/// Evenly spaced elements of the storage.
struct Run {
  Size count, stride;
};

/// The grid whose dimensions each hold one run. `runs` go from the widest stride to the narrowest.
std::optional<std::vector<Axis>> fitGrid(Size total, const std::vector<Run>& runs, Size offset) {
  std::vector<Axis> axes;
  Size outer = total;
  for (const Run& run : runs) {
    Size pitch = outer % run.stride == 0           ? run.stride
                 : isConstant({outer, run.stride}) ? std::gcd(outer.example(), run.stride.example())
                                                   : 1;
    Axis axis{outer / pitch, offset / pitch, run.count, run.stride / pitch};
    if (axis.start + (axis.count - 1) * axis.step >= axis.extent) return {};
    axes.push_back(axis);
    offset = offset % pitch;
    outer = pitch;
  }
  if (outer != 1) axes.push_back({outer, offset, 1, 1});
  return axes;
}

/// Splits `axis` into an outer one, which is returned, and an inner one of extent `block`.
std::optional<Axis> splitOff(Axis& axis, Size block) {
  Size first = axis.start / block, inner = axis.start % block;
  Axis outer{axis.extent / block, first, 1, 1};
  if (inner + (axis.count - 1) * axis.step < block) {
    axis = {block, inner, axis.count, axis.step};
  } else if (axis.step == 1 && inner == 0 && axis.count % block == 0) {
    outer.count = axis.count / block;
    axis = {block, 0, block, 1};
  } else {
    return {};
  }
  return outer;
}

/// Cuts the grid at the base's own dimensions where the slices allow it, because a reshape that
/// merges dimensions ties the base to one layout.
std::vector<Axis> followBase(const std::vector<Axis>& axes, const Shape& base) {
  std::vector<Axis> result;
  Shape borders = contiguousStrides(base);
  Size pitch = numel(base);
  for (Axis axis : axes) {
    pitch = pitch / axis.extent;
    for (Size border : borders) {
      std::optional<Size> block = border.dividedExactly(pitch);
      if (!block || *block == 1 || *block >= axis.extent || !axis.extent.dividedExactly(*block))
        continue;
      if (std::optional<Axis> outer = splitOff(axis, *block)) result.push_back(*outer);
    }
    result.push_back(axis);
  }
  return result;
}

}  // namespace

Size Window::end() const {
  if (numel(shape) == 0) return 0;
  Size last = offset;
  for (size_t dim = 0; dim < shape.size(); ++dim) last += (shape[dim] - 1) * strides[dim];
  return last + 1;
}

std::optional<WindowSteps> findWindowSteps(const Shape& base, const Window& window) {
  Ints order = range(0, std::ssize(window.shape));
  Ints moving;
  std::ranges::copy_if(order, std::back_inserter(moving), [&](int64_t dim) {
    return window.shape[dim] != 1 && window.strides[dim] != 0;
  });
  Ints byStride = moving;
  std::ranges::stable_sort(byStride, std::greater(), [&](auto dim) { return window.strides[dim]; });
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = byStride[i];

  WindowSteps steps;
  steps.permutation = inversePermutation(order);
  for (int64_t dim : order)
    steps.sorted.push_back(window.strides[dim] == 0 ? 1 : window.shape[dim]);

  std::vector<Run> runs;
  for (int64_t dim : byStride) {
    Run run{window.shape[dim], window.strides[dim]};
    if (!runs.empty() && runs.back().stride == run.count * run.stride)
      runs.back() = {runs.back().count * run.count, run.stride};
    else
      runs.push_back(run);
  }
  std::optional<std::vector<Axis>> axes = fitGrid(numel(base), runs, window.offset);
  if (!axes) return {};
  for (const Axis& axis : followBase(*axes, base)) {
    steps.grid.push_back(axis.extent);
    steps.starts.push_back(axis.start);
    steps.counts.push_back(axis.count);
    steps.steps.push_back(axis.step);
  }
  return steps;
}

}  // namespace lazuli
