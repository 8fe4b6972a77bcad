#include <algorithm>
#include <set>

#include "backends/cpu/plan/chain_finder.h"

namespace lazuli::cpu {
namespace {

using runtime::Slot;

bool isProjection(const Entry& entry) {
  return entry.matmul() && entry.contraction && !entry.kernel;
}

bool sameView(const runtime::View& a, const runtime::View& b) {
  return a.slot == b.slot && a.offset.same(b.offset) && same(a.shape, b.shape) &&
         same(a.strides, b.strides);
}

bool isDepthwise(const Entry& entry) {
  const runtime::Convolution* conv = entry.convolution();
  return conv && conv->direction == runtime::Convolution::Forward &&
         conv->method == runtime::ConvolutionMethod::Grouped && conv->filter.shape[1].same(1);
}

Entry groupOf(std::span<Entry> members) {
  Entry group{.provenance = members[0].provenance};
  for (Entry& member : members) {
    group.reads.insert(group.reads.end(), member.reads.begin(), member.reads.end());
    group.writes.insert(group.writes.end(), member.writes.begin(), member.writes.end());
    group.members.push_back(std::move(member));
  }
  return group;
}

class Grouper {
 public:
  Grouper(std::vector<Entry> entries, const std::vector<Slot>& slots)
      : entries_(std::move(entries)), slots_(slots), lastRead_(slots.size()) {
    for (size_t i = 0; i < entries_.size(); ++i)
      for (int slot : entries_[i].reads) lastRead_[slot] = i;
  }

  std::vector<Entry> run() && {
    std::vector<Entry> result;
    for (size_t begin = 0, end; begin < entries_.size(); begin = end) {
      const Entry& first = entries_[begin];
      std::optional<ChainFinder> chain;
      if (isProjection(first))
        end = endOfProjections(begin);
      else if (first.matmul() && !first.contraction)
        end = endOfMatmuls(begin, chain.emplace(ChainFinder::batchOf(*first.matmul()), slots_));
      else if (first.convolution())
        end =
            endOfDepthwiseBlock(begin, chain.emplace(first.convolution()->input.shape[0], slots_));
      else
        end = begin + 1;
      if (end == begin + 1) {
        result.push_back(std::move(entries_[begin]));
        continue;
      }
      Entry& group = result.emplace_back(groupOf(std::span(entries_).subspan(begin, end - begin)));
      if (chain) makeChain(group, *chain, end);
    }
    return result;
  }

 private:
  size_t endOfProjections(size_t begin) const {
    const runtime::View& shared = entries_[begin].matmul()->lhs;
    std::set<int> results{entries_[begin].writes[0]};
    auto isResult = [&](int slot) { return results.contains(slot); };
    size_t end = begin + 1;
    while (end < entries_.size() && isProjection(entries_[end]) &&
           sameView(entries_[end].matmul()->lhs, shared) &&
           std::ranges::none_of(entries_[end].reads, isResult))
      results.insert(entries_[end++].writes[0]);
    return end;
  }

  size_t endOfMatmuls(size_t begin, ChainFinder& chain) const {
    size_t end = begin + 1;
    for (size_t i = begin;
         i < entries_.size() && !entries_[i].convolution() && chain.add(entries_[i]); ++i)
      if (entries_[i].matmul()) end = i + 1;
    return end;
  }

  /// A depthwise layer does little with much memory. So it takes turns with the convolution that
  /// makes its input and the one that reads its result, if those images do not fit in a cache.
  size_t endOfDepthwiseBlock(size_t begin, ChainFinder& chain) const {
    constexpr int64_t kFewestBytes = 2 << 20;
    auto feedsNext = [&](size_t i) {
      const runtime::Convolution* next =
          i + 1 < entries_.size() ? entries_[i + 1].convolution() : nullptr;
      return next && std::ranges::count(entries_[i].writes, next->input.slot) &&
             lastRead_[next->input.slot] == i + 1;
    };
    const size_t depthwise = isDepthwise(entries_[begin]) || !feedsNext(begin) ? begin : begin + 1;
    if (!isDepthwise(entries_[depthwise]) || chain.batch().same(1) ||
        slots_[entries_[depthwise].convolution()->input.slot].bytes.example() < kFewestBytes)
      return begin + 1;
    const size_t most = depthwise + 1 + feedsNext(depthwise);
    size_t end = begin;
    while (end < most && chain.add(entries_[end])) ++end;
    return std::max(end, begin + 1);
  }

  void makeChain(Entry& group, const ChainFinder& chain, size_t end) const {
    group.chainBatch = chain.batch();
    for (int slot : std::set(group.writes.begin(), group.writes.end()))
      if (chain.isOrderly(slot) && lastRead_[slot] < end && slots_[slot].kind == Slot::Temporary)
        group.innerSlots.push_back(slot);
    for (int slot : group.innerSlots) {
      std::erase(group.reads, slot);
      std::erase(group.writes, slot);
    }
  }

  std::vector<Entry> entries_;
  const std::vector<Slot>& slots_;
  std::vector<size_t> lastRead_;  // by slot
};

}  // namespace

std::vector<Entry> groupEntries(std::vector<Entry> entries, const std::vector<Slot>& slots) {
  return Grouper(std::move(entries), slots).run();
}

}  // namespace lazuli::cpu
