#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/size.h"

namespace lazuli {

/// Extents, strides or offsets, one for each dimension.
using Shape = std::vector<Size>;
/// Dimension numbers, or other integers that are always known.
using Ints = std::vector<int64_t>;

std::string toString(const Shape& shape);
Size numel(const Shape& shape);
bool same(const Shape& a, const Shape& b);
bool isConstant(const Shape& shape);
inline Shape toShape(const Ints& values) { return {values.begin(), values.end()}; }
Ints evaluate(const Shape& shape, std::span<const int64_t> symbols);

/// Throws if an extent is negative, or the shape is beyond the limits.
void requireValid(const Shape& shape);
/// Looks only at the extents that are numbers, and so leaves no guard.
void requireWithinLimits(const Shape& shape);
Shape broadcastShapes(const Shape& a, const Shape& b);

/// `begin, begin + 1, ..., end - 1`.
Ints range(int64_t begin, int64_t end);
Ints inversePermutation(const Ints& permutation);
bool isPermutation(const Ints& dims, size_t rank);

template <typename T>
std::vector<T> permuted(const std::vector<T>& values, const Ints& dims) {
  std::vector<T> result;
  result.reserve(dims.size());
  for (int64_t dim : dims) result.push_back(values[dim]);
  return result;
}

// An order lists the dimensions from the outermost in memory to the innermost.

Ints channelsLastOrder(size_t rank);
Shape denseStrides(const Shape& shape, const Ints& order);
Shape contiguousStrides(const Shape& shape);
/// Whether the strides address the same elements, which ignores those of extent 1.
bool equivalentStrides(const Shape& shape, const Shape& a, const Shape& b);
/// The order of a layout that has no gaps and no overlaps.
std::optional<Ints> denseOrder(const Shape& shape, const Shape& strides);
/// The order that suits operands with these strides, the first having most say. A zero stride has
/// no say. This is the rule by which eager lays out the result of an element-wise op.
Ints commonOrder(const Shape& shape, const std::vector<Shape>& operandStrides);

/// A run of dimensions of a shape, and the run that holds the same elements after a reshape.
struct ReshapeGroup {
  Ints from, to;
};
/// The finest such runs, for a shape that has elements. Dimensions of extent 1 are in none.
std::vector<ReshapeGroup> reshapeGroups(const Shape& from, const Shape& to);
/// The strides after a reshape that moves no element, if there is one.
std::optional<Shape> reshapeStrides(const Shape& from, const Shape& strides, const Shape& to);

}  // namespace lazuli

template <>
struct std::formatter<lazuli::Shape> : lazuli::ToStringFormatter<lazuli::Shape> {};
