#include "support/shape.h"
#include "support/limits.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace lazuli {

std::string toString(const Shape& shape) {
  std::string text;
  for (Size size : shape) text += (text.empty() ? "" : ", ") + toString(size);
  return "[" + text + "]";
}

Size numel(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Size(1), std::multiplies());
}

bool same(const Shape& a, const Shape& b) { return std::ranges::equal(a, b, &Size::same); }

bool isConstant(const Shape& shape) { return std::ranges::all_of(shape, &Size::isConstant); }

Ints evaluate(const Shape& shape, std::span<const int64_t> symbols) {
  Ints values;
  values.reserve(shape.size());
  for (Size size : shape) values.push_back(size.evaluate(symbols));
  return values;
}

void requireValid(const Shape& shape) {
  for (Size size : shape) require(size >= 0, "the shape {} has a negative size", shape);
  requireWithinLimits(shape);
}

void requireWithinLimits(const Shape& shape) {
  require(std::ssize(shape) <= kHighestRank, "a tensor cannot have more than {} dimensions",
          kHighestRank);
  double elements = 1;
  for (Size size : shape)
    if (size.isConstant())
      elements *= size.example() < 0 ? HUGE_VAL : std::max(double(size.example()), 1.0);
  require(elements <= double(kMostElements), "the shape {} is too large", shape);
}

Shape broadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  auto out = result.rbegin();
  for (auto x = a.rbegin(), y = b.rbegin(); x != a.rend() && y != b.rend(); ++x, ++y, ++out) {
    *out = y->same(1) ? *x : x->same(1) ? *y : *x == *y || *y == 1 ? *x : *y;
    require(x->same(1) || *x == *out || *x == 1, "shapes {} and {} cannot be broadcast together", a,
            b);
  }
  return result;
}

Ints range(int64_t begin, int64_t end) {
  require(end - begin <= kMostOps, "cannot make more than {} parts", kMostOps);
  Ints values(std::max<int64_t>(end - begin, 0));
  std::iota(values.begin(), values.end(), begin);
  return values;
}

Ints inversePermutation(const Ints& permutation) {
  Ints inverse(permutation.size());
  for (int64_t i = 0; i < std::ssize(permutation); ++i) inverse[permutation[i]] = i;
  return inverse;
}

bool isPermutation(const Ints& dims, size_t rank) {
  return std::ranges::is_permutation(dims, range(0, int64_t(rank)));
}

Ints channelsLastOrder(size_t rank) {
  Ints order = range(0, int64_t(rank));
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Shape denseStrides(const Shape& shape, const Ints& order) {
  Shape strides(shape.size());
  Size stride = 1;
  for (auto dim = order.rbegin(); dim != order.rend(); ++dim) {
    strides[*dim] = stride;
    if (!shape[*dim].same(0)) stride *= shape[*dim];
  }
  return strides;
}

Shape contiguousStrides(const Shape& shape) {
  return denseStrides(shape, range(0, std::ssize(shape)));
}

bool equivalentStrides(const Shape& shape, const Shape& a, const Shape& b) {
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (!shape[dim].same(1) && a[dim] != b[dim]) return false;
  return true;
}

std::optional<Ints> denseOrder(const Shape& shape, const Shape& strides) {
  Ints order = range(0, std::ssize(shape));
  if (equivalentStrides(shape, strides, denseStrides(shape, order))) return order;
  std::ranges::stable_sort(order, std::greater(), [&](auto dim) { return strides[dim].example(); });
  if (equivalentStrides(shape, strides, denseStrides(shape, order))) return order;
  return {};
}

Ints commonOrder(const Shape& shape, const std::vector<Shape>& operandStrides) {
  // Positive if `a` belongs further out than `b`, negative if further in, zero if nobody minds.
  auto compare = [&](int64_t a, int64_t b) {
    for (const Shape& strides : operandStrides) {
      int64_t first = std::abs(strides[a].example()), second = std::abs(strides[b].example());
      if (first == 0 || second == 0) continue;
      if (first != second) return first > second ? 1 : -1;
      if (shape[a].example() > shape[b].example()) return 1;
    }
    return 0;
  };
  // An insertion sort from the innermost dimension, since the comparison is no total order.
  Ints order = range(0, std::ssize(shape));
  for (int64_t next = std::ssize(order) - 2; next >= 0; --next) {
    int64_t at = next;
    for (int64_t inner = next + 1; inner < std::ssize(order); ++inner) {
      int verdict = compare(order[inner], order[at]);
      if (verdict < 0) break;
      if (verdict > 0) std::swap(order[inner], order[std::exchange(at, inner)]);
    }
  }
  return order;
}

std::vector<ReshapeGroup> reshapeGroups(const Shape& from, const Shape& to) {
  std::vector<ReshapeGroup> groups;
  ReshapeGroup group;
  Size before = 1, after = 1;
  size_t i = 0, j = 0;
  while (true) {
    while (i < from.size() && from[i] == 1) ++i;
    while (j < to.size() && to[j] == 1) ++j;
    if (i == from.size() && j == to.size()) break;
    if (j == to.size() || (i < from.size() && before.example() <= after.example())) {
      before *= from[i];
      group.from.push_back(int64_t(i++));
    } else {
      after *= to[j];
      group.to.push_back(int64_t(j++));
    }
    if (before.example() == after.example() && before == after) {
      groups.push_back(std::exchange(group, {}));
      before = after = 1;
    }
  }
  require(group.from.empty() && group.to.empty(), "cannot reshape {} to {}", from, to);
  return groups;
}

std::optional<Shape> reshapeStrides(const Shape& from, const Shape& strides, const Shape& to) {
  if (isKnownZero(numel(from))) return contiguousStrides(to);
  std::vector<std::optional<Size>> found(to.size());
  for (const ReshapeGroup& group : reshapeGroups(from, to)) {
    for (size_t k = 1; k < group.from.size(); ++k)
      if (strides[group.from[k - 1]] != strides[group.from[k]] * from[group.from[k]]) return {};
    Size stride = strides[group.from.back()];
    for (auto dim = group.to.rbegin(); dim != group.to.rend(); ++dim) {
      found[*dim] = stride;
      stride *= to[*dim];
    }
  }
  Shape result(to.size());
  Size outside = 1;
  for (size_t dim = to.size(); dim-- > 0;) {
    result[dim] = found[dim].value_or(outside);
    outside = result[dim] * to[dim];
  }
  return result;
}

}  // namespace lazuli
