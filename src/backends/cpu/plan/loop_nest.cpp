#include "backends/cpu/plan/loop_nest.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cpu/plan/fusion.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kSmallKernel = 4096, kShortRow = 32, kNearStride = 4;
/// A row that is longer is cut into pieces, which threads can share.
constexpr int64_t kLongRow = 8192;

void cutIntoChunks(LoopNest& nest, Size chunk) {
  nest.chunk = chunk;
  nest.insertLoop(0, {ceilDiv(nest.loops[nest.firstInnerLoop()].extent, chunk)});
  if (nest.vectorLoop >= 0) ++nest.vectorLoop;
}

/// Makes `store` write one partial result for each chunk, and returns the kernel that sums them.
Kernel storePartials(const LoopNest& nest, Store& store, const std::function<int(Size)>& addSlot) {
  const Node& total = nest.nodes[store.value];
  size_t outer = nest.firstInnerLoop();
  Kernel combiner{{nest.loops.begin(), nest.loops.begin() + ptrdiff_t(outer)}};
  combiner.loops[0].inner = combiner.combinesPartials = true;
  Shape extents;
  for (const Loop& loop : combiner.loops) extents.push_back(loop.extent);
  Affine partial{0, contiguousStrides(extents)};
  int slot = addSlot(numel(extents) * byteWidth(total.dtype));
  int load = combiner.add({.kind = Node::Load, .dtype = total.dtype, .at = partial, .slot = slot});
  combiner.stores = {
      {store.slot, store.at, combiner.add({Node::Reduce, total.dtype, total.fn, {load}})}};
  combiner.stores[0].at.strides.resize(outer);
  partial.strides.resize(nest.loops.size());
  store.slot = slot;
  store.at = partial;
  return combiner;
}

/// One loop over neighbouring elements.
bool isFlat(LoopNest& nest) {
  bool areNeighbours = nest.loops.size() == 1;
  nest.forEachAffine([&](const Affine& at) {
    areNeighbours = areNeighbours && (at.strides[0].same(0) || at.strides[0].same(1));
  });
  return areNeighbours;
}

/// It ignores the example values of the symbols, so that equal graphs get equal kernels. Unless
/// rows are short, it also ignores their number, so that a new batch size or length finds its
/// kernels.
bool isGeneric(const LoopNest& nest) {
  if (nest.vectorLoop >= 0) {
    Size row = nest.loops[nest.vectorLoop].extent;
    if (!row.isConstant()) return true;
    if (nest.loops.size() > 1 && row.example() >= kShortRow) return false;
  }
  int64_t elements = 1;
  for (const Loop& loop : nest.loops)
    elements *= loop.extent.isConstant() ? loop.extent.example() : 32;
  return elements < kSmallKernel;
}

/// The error of a running sum grows with its terms. One that is cut into chunks has few.
bool hasLongSums(const LoopNest& nest) {
  constexpr int64_t kMostTerms = 256, kFewResults = 8;
  auto sumsFloats = [](const Node& node) {
    return node.kind == Node::Reduce && node.fn == Fn::Add && node.dtype == DType::Float32;
  };
  if (std::ranges::none_of(nest.nodes, sumsFloats)) return false;
  const Size length = nest.count(true), results = nest.count(false);
  if (!length.isConstant()) return results.isConstant() && results.example() < kFewResults;
  return length.example() >
         kMostTerms * (nest.vectorLoop >= int(nest.firstInnerLoop()) ? nest.lanes : 1);
}

int chooseLanes(const LoopNest& nest, int lanes) {
  const Loop& loop = nest.loops[nest.vectorLoop];
  if (nest.isGeneric) return lanes;
  auto extent = uint64_t(loop.extent.example());
  if (extent < uint64_t(lanes)) return int(std::bit_ceil(extent));
  // Several registers at once hide the latency of a running sum, while there are registers for it.
  bool reduces = std::ranges::count(nest.nodes, Node::Reduce, &Node::kind);
  // Narrowing to bytes takes fewer shuffles for a whole register of them.
  bool narrows = std::ranges::any_of(nest.stores, [&](const Store& store) {
    DType dtype = nest.nodes[store.value].dtype;
    return dtype == DType::Int8 || dtype == DType::UInt8;
  });
  // Positions are mostly the same for all lanes.
  const int64_t nodes =
      std::ssize(nest.nodes) - std::ranges::count(nest.nodes, DType::Int64, &Node::dtype);
  int widest = !reduces && narrows && loop.inner ? 32 / lanes
               : !reduces || nodes > 64          ? 1
               : loop.inner || nodes > 24        ? 2
                                                 : 4;
  while (widest > 1 && extent % (uint64_t(lanes) * widest) && extent < kLongRow) widest /= 2;
  return lanes * widest;
}

}  // namespace

size_t LoopNest::firstInnerLoop() const {
  return std::ranges::find_if(loops, &Loop::inner) - loops.begin();
}

NestedKernel buildNest(Kernel kernel, runtime::InstructionSet isa,
                       const std::function<int(Size)>& addSlot) {
  std::optional<Size> chunk = reductionChunk(kernel);
  bool scatters = kernel.stores[0].indirect >= 0,
       elementwise = !kernel.hasInnerLoops() && !scatters;
  if (elementwise && !kernel.loops.empty()) kernel.loops.back().inner = true;
  // Lanes of a scatter may only differ in a dimension that no index decides, or they could collide.
  int64_t vectorLoop = scatters && !kernel.loops.empty() && kernel.loops.back().inner
                           ? -1
                           : std::ssize(kernel.loops) - 1;
  Ints order = range(0, std::ssize(kernel.loops));
  std::ranges::stable_partition(order, [&](int64_t i) { return !kernel.loops[i].inner; });
  kernel.reorderLoops(order);

  NestedKernel result{{std::move(kernel)}};
  LoopNest& nest = result.nest;

  if (vectorLoop >= 0) {
    nest.vectorLoop = int(inversePermutation(order)[vectorLoop]);
  }
  nest.isGeneric = (elementwise && isFlat(nest)) || isGeneric(nest);
  if (vectorLoop >= 0) nest.lanes = chooseLanes(nest, floatLanes(isa));
  nest.sumsInDouble = !elementwise && !scatters && !chunk && hasLongSums(nest);
  if (elementwise && !nest.loops.empty() &&
      (nest.loops.size() == 1 || (!nest.isGeneric && nest.loops.back().extent > 4 * kLongRow)))
    cutIntoChunks(nest, kLongRow);
  if (chunk) {
    cutIntoChunks(nest, *chunk);
    for (Store& store : nest.stores)
      if (!nest.isInner(store)) result.combiners.push_back(storePartials(nest, store, addSlot));
  }
  for (const Store& store : nest.stores)
    nest.passes = std::max(nest.passes, store.pass + nest.isInner(store));
  for (const Node& node : nest.nodes)
    nest.passes = std::max(nest.passes, node.pass + (node.kind == Node::Reduce));
  return result;
}

runtime::KernelLaunch extractArguments(LoopNest& nest) {
  runtime::KernelLaunch launch{};
  size_t firstInner = nest.firstInnerLoop();
  Size rows = 1, elements = nest.count(true);
  for (size_t i = 0; i < firstInner; ++i) {
    Size extent = nest.loops[i].extent;
    rows *= int(i) == nest.vectorLoop ? ceilDiv(extent, nest.lanes) : extent;
    if (i > 0 || !nest.chunk) elements *= extent;
  }
  launch.items = rows;
  launch.work = elements * std::ssize(nest.nodes);

  auto toPointer = [&](int& slot, Affine& at, DType dtype) {
    std::pair pointer(slot, std::exchange(at.offset, 0) * byteWidth(dtype));
    auto found = std::ranges::find_if(launch.pointers, [&](auto& known) {
      return known.first == slot && known.second.same(pointer.second);
    });
    slot = int(found - launch.pointers.begin());
    if (found == launch.pointers.end()) launch.pointers.push_back(pointer);
  };
  for (Node& node : nest.nodes)
    if (node.kind == Node::Load) toPointer(node.slot, node.at, node.dtype);
  for (Store& store : nest.stores) toPointer(store.slot, store.at, nest.nodes[store.value].dtype);

  bool small = nest.isGeneric;
  auto toParameter = [&](Size& size, bool always) {
    if (size.isConstant() && !always) return;
    launch.parameters.push_back(std::exchange(size, Size::symbol(int(launch.parameters.size()))));
  };
  // Such a loop only says where an item starts, which gains little from constants.
  auto countsRows = [&](size_t loop) {
    return loop < firstInner && nest.vectorLoop >= int(firstInner);
  };
  for (size_t i = 0; i < nest.loops.size(); ++i) {
    // The range of items already bounds the outermost loop.
    if (i == 0 && firstInner > 0 && nest.vectorLoop != 0)
      nest.loops[0].extent = 0;
    else
      toParameter(nest.loops[i].extent, small || countsRows(i) || (nest.chunk && i == firstInner));
  }
  nest.forEachAffine([&](Affine& at) {
    for (size_t i = 0; i < at.strides.size(); ++i) {
      // Code depends on whether the stride is 0, and on whether lanes are neighbours.
      Size& stride = at.strides[i];
      bool isAcrossLanes = int(i) == nest.vectorLoop, isUnit = isAcrossLanes && stride.same(1);
      bool isFar = isAcrossLanes && stride.example() > kNearStride;
      toParameter(stride, (small || countsRows(i) || isFar) && !stride.same(0) && !isUnit);
    }
  });
  // A whole number then has the same code whether it is fixed or a size.
  for (Node& node : nest.nodes)
    if (node.kind == Node::Constant && small && !isFloat(node.dtype))
      node = {
          .kind = Node::Index, .dtype = node.dtype, .at = {node.bits, Shape(nest.loops.size())}};
  for (Node& node : nest.nodes)
    if (node.kind == Node::Index) toParameter(node.at.offset, small);
  if (nest.chunk) toParameter(*nest.chunk, true);
  for (Node& node : nest.nodes) {
    if (node.kind != Node::Constant || !small) continue;
    node.at.offset = std::exchange(node.bits, 0);
    toParameter(node.at.offset, true);
  }
  nest.parameterCount = int(launch.parameters.size());
  return launch;
}

std::string toString(const LoopNest& nest) {
  std::string text =
      std::format("{} loops, {} lanes, {} passes:", nest.loops.size(), nest.lanes, nest.passes);
  for (const Node& node : nest.nodes) {
    if (node.kind == Node::Load) text += " load";
    if (node.kind == Node::Map) text += std::format(" {}", describe(node.fn).spelling);
    if (node.kind == Node::Reduce) text += std::format(" reduce-{}", describe(node.fn).spelling);
  }
  for (const Store& store : nest.stores) text += store.indirect < 0 ? " store" : " scatter";
  return text;
}

Hash LoopNest::signature() const {
  Hash hash;
  auto addSize = [&](Size size) { hash.add(size.lastSymbol()).add(size.identity().first); };
  auto addAffine = [&](const Affine& at) {
    addSize(at.offset);
    std::ranges::for_each(at.strides, addSize);
  };
  hash.add(loops.size())
      .add(nodes.size())
      .add(firstInnerLoop())
      .add(vectorLoop)
      .add(lanes)
      .add(chunk.has_value())
      .add(isGeneric)
      .add(sumsInDouble);
  for (const Loop& loop : loops) addSize(loop.extent);
  for (const Node& node : nodes) {
    hash.add(node.kind)
        .add(int(node.dtype))
        .add(int(node.fn))
        .add(node.slot)
        .add(node.bits)
        .add(node.pass)
        .add(node.isFetchedAhead)
        .add(node.inputs.size());
    for (int input : node.inputs) hash.add(input);
    addAffine(node.at);
  }
  for (const Store& store : stores) {
    hash.add(store.slot)
        .add(store.value)
        .add(store.indirect)
        .add(store.pass)
        .add(store.combine ? int(*store.combine) : -1);
    addAffine(store.at);
  }
  return hash;
}

}  // namespace lazuli::cpu
