#include "runtime/gemm/blocked_gemm.h"

#include <limits>

namespace lazuli::runtime {

void BlockedGemm::divide(int threads) {
  // Each part reads its share of both operands, at about this many multiplications an element.
  constexpr double kReadingCost = 24, kPartCost = 1 << 16;
  // Several parts for each thread let a fast one help a slow one.
  constexpr int kMostPartsPerThread = 8;
  constexpr double kImbalance = 0.5;  // the parts that a thread waits for at the end
  double least = std::numeric_limits<double>::infinity();
  for (int each = 1; each <= (threads > 1 ? kMostPartsPerThread : 1); ++each) {
    const int64_t parts = int64_t(each) * threads, panels = panelsOf(sizes_.columns);
    for (int64_t across = std::clamp<int64_t>(panels, 1, parts); across > 0; --across) {
      const int64_t down = parts / across;
      auto height = double(divideCeil(sizes_.rows, down)),
           width = double(divideCeil(panels, across) * kPanel);
      double cost = (each + kImbalance) * (height * width + kReadingCost * (height + width) +
                                           kPartCost / double(sizes_.segments * sizes_.depth));
      if (cost >= least) continue;
      least = cost, rowParts_ = int(down), panelParts_ = int(across);
    }
  }
}

BlockedGemm::BlockedGemm(const Machine& machine, Sizes sizes, int threads, bool isPacked)
    : machine_(machine), sizes_(sizes), isPacked_(isPacked) {
  divide(threads);
  int64_t rows = divideCeil(sizes.rows, rowParts_),
          columns = divideCeil(panelsOf(sizes.columns), panelParts_) * kPanel;
  int64_t whole = sizes.segments * sizes.depth;
  keepsRight_ = whole * columns * 4 <= machine_.privateCacheBytes / 3;
  // Long rows of the left operand stream well from any cache, and the result is passed over less.
  constexpr int64_t kDeepest = 768, kBlockFloats = 3 << 17;
  int64_t deepest = keepsRight_ ? whole : kDeepest;
  if (sizes.depth * 2 <= deepest) {
    for (int64_t i = 0, count = divideCeil(sizes.segments, deepest / sizes.depth); i < count; ++i)
      slices_.push_back({Span{0, sizes.segments}.share(i, count), {0, sizes.depth}});
  } else {
    int64_t length = divideCeil(sizes.depth, divideCeil(sizes.depth, deepest) * 16) * 16;
    for (int64_t segment = 0; segment < sizes.segments; ++segment)
      for (int64_t at = 0; at < sizes.depth; at += length)
        slices_.push_back({{segment, segment + 1}, {at, std::min(at + length, sizes.depth)}});
  }
  int64_t sliceDepth = 0, segments = 0;
  for (const Slice& slice : slices_) {
    sliceDepth = std::max(sliceDepth, rowsOfRight(slice).size());
    segments = std::max(segments, slice.segments.size());
  }
  // Beside few and shallow tiles, setting up a block costs much.
  const int64_t tilesDown = std::clamp<int64_t>(1024 / sliceDepth, 8, 32);
  blockRows_ = std::min(rows, keepsRight_ ? tilesDown * kTileRows : kBlockFloats / sliceDepth);

  layout_.spare = isPacked ? 0 : keepsRight_ ? whole * columns : sliceDepth * kPanel;
  layout_.pointers =
      layout_.spare + packedFloats(sliceDepth + segments * LeftOperand::kSlack, blockRows_);
  layout_.end = layout_.pointers + packedFloats(2 * segments, blockRows_);
}

double BlockedGemm::evenness() const {
  return busyShare(sizes_.rows, rowParts_) * busyShare(panelsOf(sizes_.columns), panelParts_);
}

Span BlockedGemm::rowsOfRight(const Slice& slice) const {
  return {slice.segments.begin * sizes_.depth + slice.depth.begin,
          (slice.segments.end - 1) * sizes_.depth + slice.depth.end};
}

PrefetchRange BlockedGemm::upcoming(const SourceMatrix& right, const Slice& slice, int64_t panel,
                                    bool isPacked) const {
  Span depth = rowsOfRight(slice), columns = columnsOf(panel, sizes_.columns);
  if (isPacked)
    return {static_cast<const float*>(right.data) +
                (panel * sizes_.segments * sizes_.depth + depth.begin) * kPanel,
            depth.size() * kPanel};
  return right.memoryOf(depth, columns);
}

void BlockedGemm::run(const Operands& operands, int part, std::byte* scratch) const {
  Span rows = Span{0, sizes_.rows}.share(part / panelParts_, rowParts_),
       panels = Span{0, panelsOf(sizes_.columns)}.share(part % panelParts_, panelParts_);
  if (panels.size() == 0) return;
  auto* packed = reinterpret_cast<float*>(scratch);
  auto* pointers = reinterpret_cast<const float**>(packed + layout_.pointers);
  for (int64_t i = 0, blocks = divideCeil(rows.size(), blockRows_); i < blocks; ++i) {
    Span block = rows.share(i, blocks);
    bool readsRight = i == 0 || !keepsRight_;
    const Span nextBlock{block.end, std::min(block.end + block.size(), sizes_.rows)};
    const PrefetchRange nextLeft =
        keepsRight_ && nextBlock.size() ? operands.left.memoryOf(nextBlock) : PrefetchRange();
    for (const Slice& slice : slices_) {
      bool isFirst = &slice == &slices_.front(), isLast = &slice == &slices_.back();
      for (int64_t j = 0; j < slice.segments.size(); ++j)
        operands.left.locate(
            block, slice.segments.begin + j, slice.depth, pointers + j * block.size(),
            packed + layout_.spare + j * (slice.depth.size() + LeftOperand::kSlack) * block.size());
      Span depth = rowsOfRight(slice);
      for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
        Span columns = columnsOf(panel, sizes_.columns);
        float* own = packed + (keepsRight_ ? (panel - panels.begin) * depth.size() * kPanel : 0);
        if (!isPacked_ && readsRight)
          packPanel(machine_.isa, operands.right.from(depth.begin, columns.begin), depth.size(),
                    columns.size(), own);
        const MicroGemm product{
            pointers,
            slice.segments.size(),
            slice.depth.size(),
            1,
            isPacked_ ? upcoming(operands.right, slice, panel, true).start : own,
            block,
            columns,
            operands.result,
            isFirst ? Matrix{operands.bias, 0, 1} : operands.result,
            isLast ? &operands.epilogue : nullptr,
            operands.isPaired};
        if (isPacked_ && sizes_.rows == 1 && product.segments == 1 && columns.size() == kPanel) {
          streamPanel(machine_.isa, product);
          continue;
        }
        PrefetchRange next;
        if (readsRight && panel + 1 < panels.end)
          next = upcoming(operands.right, slice, panel + 1, isPacked_);
        else if (!isLast)
          next = upcoming(operands.right, (&slice)[1], panels.begin, isPacked_);
        else if (i + 1 == blocks && panel + 1 == panels.end && columns.end < sizes_.columns)
          next = upcoming(operands.right, slices_[0], panels.end, isPacked_);  // of the next part
        const PrefetchRange besides = nextLeft.share(panel - panels.begin, panels.size());
        if (next.start)
          multiply(machine_.isa, product, next, besides);
        else
          multiply(machine_.isa, product, besides);
      }
    }
  }
}

}  // namespace lazuli::runtime
