#include "backends/cpu/plan/fusion.h"

#include <algorithm>
#include <numeric>

#include "runtime/core/step.h"

namespace lazuli::cpu {
namespace {

constexpr size_t kMostNodes = 192, kMostStores = 12;

/// Splits loops until the two kernels have the same extents. With `outerOnly`, `second` is matched
/// to the independent loops of `first` alone, and gains the inner ones without using them.
bool alignLoops(Kernel& first, Kernel& second, bool outerOnly) {
  size_t i = first.loops.size(), j = second.loops.size();
  while (i > 0) {
    Loop a = first.loops[i - 1];
    if (outerOnly && a.inner) {
      second.insertLoop(j, a);
      --i;
      continue;
    }
    if (j == 0) return false;
    Size b = second.loops[j - 1].extent;
    if (a.extent.same(b)) {
      --i, --j;
    } else if (a.extent.dividedExactly(b)) {
      first.splitLoop(i++ - 1, b);
    } else if (b.dividedExactly(a.extent)) {
      second.splitLoop(j++ - 1, a.extent);
    } else {
      return false;
    }
  }
  return j == 0;
}

bool shareLoops(Kernel& first, Kernel& second) {
  bool firstReduces = first.hasInnerLoops(), secondReduces = second.hasInnerLoops();
  if (first.count(false).same(0) || first.count(true).same(0) || second.count(true).same(0))
    return false;
  bool outerOnly = firstReduces && !secondReduces && second.count(false).same(first.count(false));
  if (!alignLoops(first, second, outerOnly)) return false;
  for (size_t i = 0; i < first.loops.size(); ++i) {
    if (firstReduces && secondReduces && first.loops[i].inner != second.loops[i].inner)
      return false;
    first.loops[i].inner |= second.loops[i].inner;
  }
  return true;
}

}  // namespace

std::optional<Kernel> fuse(Kernel first, Kernel second) {
  if (first.nodes.size() + second.nodes.size() > kMostNodes ||
      first.stores.size() + second.stores.size() > kMostStores || !shareLoops(first, second))
    return {};
  std::vector<int> renamed;
  for (Node node : second.nodes) {
    if (const Store* store = node.kind == Node::Load ? first.storeTo(node.slot) : nullptr)
      if (!node.inputs.empty() || !node.at.same(store->at)) return {};
    for (int& input : node.inputs) input = renamed[input];
    renamed.push_back(first.add(std::move(node)));
  }
  for (Store store : second.stores) {
    store.value = renamed[store.value];
    first.stores.push_back(std::move(store));
  }
  first.collapseLoops();
  if (reductionChunk(first)) {
    auto isTotal = [&](int node) { return first.nodes[node].kind == Node::Reduce; };
    for (const Store& store : first.stores)
      if (!first.isInner(store) &&
          (!isTotal(store.value) || std::ranges::count(first.nodes, store.slot, &Node::slot)))
        return {};
  }
  return first;
}

std::optional<Kernel> asEpilogue(Kernel kernel, const MatrixSlot& matrix) {
  if (kernel.hasInnerLoops() || !matrix.columns.isConstant()) return {};
  int64_t columns = matrix.columns.example(), width = std::gcd(columns, matrix.widestEpilogue);
  Kernel pattern;
  for (Size extent : {matrix.rows, Size(columns / width), Size(width)})
    if (!extent.same(1)) pattern.loops.push_back({extent});
  if (width < 8 || !alignLoops(pattern, kernel, false) || !kernel.loops.back().extent.same(width))
    return {};
  Shape extents;
  for (const Loop& loop : kernel.loops) extents.push_back(loop.extent);
  Affine inOrder{0, contiguousStrides(extents)};
  for (const Node& node : kernel.nodes)
    if (node.slot == matrix.slot && !(node.inputs.empty() && node.at.same(inOrder))) return {};
  for (Node& node : kernel.nodes)
    node.isFetchedAhead = node.kind == Node::Load && node.slot != matrix.slot &&
                          node.inputs.empty() && !matrix.rows.same(1) && node.at.same(inOrder);
  // The loops over blocks of columns go first.
  Ints order = range(0, std::ssize(extents));
  std::stable_partition(order.begin(), order.end() - 1, [&](int64_t loop) {
    return inOrder.strides[loop].isConstant() && inOrder.strides[loop].example() < columns;
  });
  kernel.reorderLoops(order);
  return kernel;
}

std::optional<Size> reductionChunk(const Kernel& kernel) {
  if (!std::ranges::count(kernel.nodes, Node::Reduce, &Node::kind) || !kernel.hasInnerLoops())
    return {};
  // No choice here rests on the example of a size that varies, unless it leaves a guard.
  Size length = kernel.count(true), results = kernel.count(false);
  if (kernel.combinesPartials && !length.isConstant()) return {};
  int64_t target = 16384, width = results.isConstant() ? results.example() : 256;
  if (kernel.loops.back().inner) {
    if (length <= (width < 8 && length.isConstant() ? 32768 : 131072)) return {};
  } else {
    // Down columns, short bands also keep the walk through memory close to sequential.
    if (length.isConstant() && length <= 4096 && (length <= 64 || length * width <= 65536))
      return {};
    target = std::clamp<int64_t>(target / std::max<int64_t>(width, 1), 32, 512);
  }
  Size rest = 1;
  for (auto loop = std::ranges::find_if(kernel.loops, &Loop::inner) + 1; loop != kernel.loops.end();
       ++loop)
    if (loop->inner) rest *= loop->extent;
  return length == 0 ? std::nullopt : std::optional(ceilDiv(target, Size::maximum(rest, 1)));
}

}  // namespace lazuli::cpu
