// Each group is a matrix product. Forward, a row is a pixel of the output, and its segments are the
// pixels of the input that the taps meet. The gradient for the input is the same with the roles
// exchanged, in phases as `indirection.h` describes.

#include "runtime/conv/geometry.h"
#include "runtime/gemm/blocked_gemm.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime::general {
namespace {

/// The pixels of the result that use the same taps.
struct Phase {
  Point start, extents;
  int64_t rows, firstBlock, packedOffset;
  std::vector<Tap> taps;
};

/// The rows of a phase, from its row `first`.
class PhaseRows : public LeftOperand {
 public:
  PhaseRows(const Phase& phase, int64_t first, const Volumes& source, const Point& steps,
            const float* data, const float* zeros)
      : phase_(phase), first_(first), source_(source), steps_(steps), data_(data), zeros_(zeros) {}

  void locate(Span rows, int64_t segment, Span depth, const float** pointers,
              float* /*spare*/) const override {
    Cursor cursor(first_ + rows.begin, phase_.extents);
    for (int64_t i = 0; i < rows.size(); ++i, cursor.advance()) {
      const int64_t at = source_.offsetOf(cursor, steps_, phase_.taps[segment].shift);
      pointers[i] = (at < 0 ? zeros_ : data_ + at) + depth.begin;
    }
  }
  PrefetchRange memoryOf(Span) const override { return {}; }

 private:
  const Phase& phase_;
  int64_t first_;
  const Volumes& source_;
  const Point& steps_;
  const float *data_, *zeros_;
};

class GeneralCorrelation : Geometry {
 public:
  GeneralCorrelation(const Convolution& conv, Binder& binder)
      : Geometry(conv, binder),
        isForward_(conv.direction == Convolution::Forward),
        bias_(binder.address(conv.bias)),
        plain_(plainFilter()) {
    if (!isForward_) {
      std::swap(plain_.outputs, plain_.inputs);
      std::swap(plain_.outputStride, plain_.inputStride);
    }
    zeros_.resize(std::max(plain_.inputs, plain_.outputs));
    for (int64_t number = 0; number < volumeOf(resultSteps()); ++number)
      addPhase(pointAt(number, resultSteps()));
    threads_ = threadsFor(machine, items(), multiplications() / 8);
    binder.useThreads(threads_, busyShare(items(), threads_));
    for (const Phase& phase : phases_)
      if (!phase.taps.empty())
        ownBytes_ =
            std::max(ownBytes_, gemmOf(phase, kBlockRows, kBlockColumns).scratchBytesPerThread());
    ownBytes_ += kSumFloats * sizeof(float);
    const size_t packedBytes = groups * groupFloats_ * sizeof(float);
    stagedBytes_ = binder.mayPack(conv.filter) ? 0 : packedBytes;
    binder.needScratch(stagedBytes_ + threads_ * ownBytes_);
    if (stagedBytes_) return;
    Ints identity{isForward_, groups, plain_.inputs, plain_.outputs, outputStride, inputStride};
    for (const Phase& phase : phases_) {
      identity.push_back(std::ssize(phase.taps));
      for (const Tap& tap : phase.taps) identity.push_back(tap.filterOffset);
    }
    binder.packings[conv.filter.slot] = {
        {PackedLayout::GeneralFilter, identity},
        packedBytes,
        asBytes([*this](float* plain, float* packed) { pack(plain, packed); }),
        asBytes([*this](float* plain, float* packed) { unpack(plain, packed); })};
  }

  void operator()(const Frame& frame) const {
    float* packed = elementsAt<float>(filter, frame);
    if (stagedBytes_) {
      pack(packed, reinterpret_cast<float*>(frame.scratch));
      packed = reinterpret_cast<float*>(frame.scratch);
    }
    parallelForStealing(machine, threads_, items(), [&](int thread, int64_t item) {
      const int64_t block = item % blocks_, group = item / blocks_ / strips(),
                    column = item / blocks_ % strips() * kBlockColumns;
      const Phase& phase = *--std::ranges::upper_bound(phases_, block, {}, &Phase::firstBlock);
      multiplyBlock(frame, phase, group,
                    Span{0, phase.rows}.share(block - phase.firstBlock, blocksOf(phase)),
                    {column, std::min(column + kBlockColumns, plain_.outputs)},
                    packed + panelAt(phase, group, column),
                    frame.scratch + stagedBytes_ + thread * ownBytes_);
    });
  }

 private:
  static constexpr int64_t kBlockRows = 16 * kTileRows, kBlockColumns = 4 * kPanel,
                           kSumFloats = kBlockRows * kBlockColumns;
  static constexpr Point kOnes{1, 1, 1};

  const Volumes& source() const { return isForward_ ? input : output; }
  const Volumes& result() const { return isForward_ ? output : input; }
  const Point& sourceSteps() const { return isForward_ ? strides : kOnes; }
  const Point& resultSteps() const { return isForward_ ? kOnes : strides; }

  static int64_t blocksOf(const Phase& phase) { return divideCeil(phase.rows, kBlockRows); }
  int64_t strips() const { return divideCeil(plain_.outputs, kBlockColumns); }
  int64_t items() const { return groups * strips() * blocks_; }
  BlockedGemm gemmOf(const Phase& phase, int64_t rows, int64_t columns) const {
    return {machine, {rows, columns, std::ssize(phase.taps), plain_.inputs}, 1, /*isPacked=*/true};
  }
  /// A packed filter is `[group][phase][panel][tap][input][output]`.
  int64_t panelAt(const Phase& phase, int64_t group, int64_t column) const {
    return group * groupFloats_ + phase.packedOffset +
           column * std::ssize(phase.taps) * plain_.inputs;
  }

  void addPhase(const Point& start) {
    Phase phase{.start = start, .firstBlock = blocks_, .packedOffset = groupFloats_};
    for (int dim = 0; dim < kDims; ++dim)
      phase.extents[dim] = divideCeil(result().extents[dim] - start[dim], resultSteps()[dim]);
    phase.rows = result().batch * volumeOf(phase.extents);
    for (Tap tap : taps) {
      bool meets = true;
      for (int dim = 0; dim < kDims && !isForward_; ++dim) {
        const int64_t distance = start[dim] - tap.shift[dim];
        meets = meets && distance % strides[dim] == 0;
        tap.shift[dim] = distance / strides[dim];
      }
      if (meets) phase.taps.push_back(tap);
    }
    blocks_ += blocksOf(phase);
    groupFloats_ += packedFloats(std::ssize(phase.taps) * plain_.inputs, plain_.outputs);
    phases_.push_back(std::move(phase));
  }

  /// Calls `visit` with the number of each tap, and the place of the block's part of it.
  void forEachTap(const FilterBlock& block, int64_t group, const auto& visit) const {
    for (const Phase& phase : phases_) {
      int64_t at = panelAt(phase, group, block.outputs().begin) + block.inputs().begin * kPanel;
      for (const Tap& tap : phase.taps)
        visit(tap.number, std::exchange(at, at + plain_.inputs * kPanel));
    }
  }

  void pack(const float* plain, float* packed) const {
    for (int64_t group = 0; group < groups; ++group)
      forEachBlock(machine, plain_, [&](FilterBlock& block) {
        block.read(plain + group * outputs() * outputStride);
        forEachTap(block, group,
                   [&](int64_t tap, int64_t at) { block.storeTap(tap, packed + at); });
      });
  }

  void unpack(float* plain, const float* packed) const {
    for (int64_t group = 0; group < groups; ++group)
      forEachBlock(machine, plain_, [&](FilterBlock& block) {
        forEachTap(block, group, [&](int64_t tap, int64_t at) { block.loadTap(tap, packed + at); });
        block.write(plain + group * outputs() * outputStride);
      });
  }

  void multiplyBlock(const Frame& frame, const Phase& phase, int64_t group, Span rows, Span columns,
                     float* packed, std::byte* scratch) const {
    const int64_t firstColumn = group * plain_.outputs + columns.begin;
    float* bias = bias_ ? elementsAt<float>(*bias_, frame) + firstColumn : nullptr;
    SourceMatrix sums(bias ? bias : zeros_.data(), 0, 1);
    if (!phase.taps.empty()) {
      const Matrix product{reinterpret_cast<float*>(scratch), panelsOf(columns.size()) * kPanel, 1};
      const PhaseRows left(phase, rows.begin, source(), sourceSteps(),
                           elementsAt<float>(source().address, frame) + group * plain_.inputs,
                           zeros_.data());
      gemmOf(phase, rows.size(), columns.size())
          .run({left, {packed, 0, 0}, product, bias, {}}, 0, scratch + kSumFloats * sizeof(float));
      sums = product;
    }
    float* const to = elementsAt<float>(result().address, frame) + firstColumn;
    Cursor cursor(rows.begin, phase.extents);
    for (int64_t i = 0; i < rows.size(); ++i, cursor.advance())
      std::copy_n(sums.address<float>(i), columns.size(),
                  to + result().offsetOf(cursor, resultSteps(), phase.start));
  }

  bool isForward_;
  std::optional<Address> bias_;
  PlainFilter plain_;  ///< Its inputs are the terms of the sum, in both directions.
  int64_t blocks_ = 0, groupFloats_ = 0;
  std::vector<float> zeros_;
  std::vector<Phase> phases_;
  int threads_;
  size_t ownBytes_ = 0, stagedBytes_;
};

}  // namespace

Task bindCorrelation(const Convolution& conv, Binder& binder) {
  return GeneralCorrelation(conv, binder);
}

}  // namespace lazuli::runtime::general
