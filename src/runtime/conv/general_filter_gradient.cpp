// The gradient for a filter is the transposed windows of the input, times the gradient of the
// output. It sums over pixels, a few at a time, whose windows are copied side by side.

#include <numeric>

#include "runtime/conv/geometry.h"
#include "runtime/gemm/blocked_gemm.h"
#include "runtime/platform/simd.h"

namespace lazuli::runtime::general {
namespace {

/// A piece of the filter is all taps, for some inputs and outputs of one group. If there are too
/// few for the threads, each is summed in `parts_` parts of the pixels.
class GeneralFilterGradient : Geometry {
 public:
  GeneralFilterGradient(const Convolution& conv, Binder& binder)
      : Geometry(conv, binder), plain_(plainFilter()) {
    constexpr int64_t kUsualTerms = 288, kMostColumns = 4 * kPanel,
                      kAtOnce = FilterBlock::kMostInputs;
    depth_ = std::min(inputs(), std::max(kUsualTerms / plain_.taps() / kAtOnce, 1L) * kAtOnce);
    width_ = std::min(panelsOf(outputs()) * kPanel, kMostColumns);
    slices_ = divideCeil(inputs(), depth_), strips_ = divideCeil(outputs(), width_);
    const int64_t mostParts = divideCeil(pixels(), kPixelsAtOnce);
    threads_ = threadsFor(machine, pieces() * mostParts, multiplications() / 8);
    while (threads_ > 1 && parts_ < mostParts && !balancesWell(machine, pieces() * parts_))
      ++parts_;
    binder.useThreads(threads_, busyShare(pieces() * parts_, threads_));
    binder.needScratch(
        (threads_ * ownFloats() + (parts_ > 1 ? pieces() * parts_ : threads_) * sumFloats()) *
        sizeof(float));
  }

  void operator()(const Frame& frame) const {
    auto* const scratch = reinterpret_cast<float*>(frame.scratch);
    float* const sums = scratch + threads_ * ownFloats();
    parallelForStealing(machine, threads_, pieces() * parts_, [&](int thread, int64_t item) {
      const Piece piece = pieceAt(item / parts_);
      float* own = sums + (parts_ > 1 ? item : thread) * sumFloats();
      sum(frame, piece, Span{0, pixels()}.share(item % parts_, parts_), own,
          scratch + thread * ownFloats());
      if (parts_ == 1) write(frame, piece, own);
    });
    if (parts_ == 1) return;
    const int64_t lines = sumFloats() / kPanel;
    parallelFor(machine, threads_, pieces() * lines, [&](int, int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line)
        addParts(sums + line / lines * parts_ * sumFloats() + line % lines * kPanel);
    });
    parallelForStealing(machine, threads_, pieces(), [&](int, int64_t piece) {
      write(frame, pieceAt(piece), sums + piece * parts_ * sumFloats());
    });
  }

 private:
  static constexpr int64_t kPixelsAtOnce = 128, kPixelsAhead = 6;

  struct Piece {
    int64_t group;
    Span inputs, outputs;
  };
  /// Terms that are neighbours in the input too, wherever the window has no padding.
  struct Run {
    int64_t offset, length;
  };

  int64_t pieces() const { return groups * slices_ * strips_; }
  Piece pieceAt(int64_t number) const {
    const int64_t first = number % slices_ * depth_, column = number / slices_ % strips_ * width_;
    return {number / slices_ / strips_,
            {first, std::min(first + depth_, inputs())},
            {column, std::min(column + width_, outputs())}};
  }
  /// The terms go by taps and then inputs. A copy of whole vectors may reach past the last.
  int64_t windowStride() const {
    return conflictFreeStride(plain_.taps() * depth_ + kLanes<Floats16>);
  }
  int64_t ownFloats() const { return kPixelsAtOnce * (kPanel + windowStride()); }
  /// In panels.
  int64_t sumFloats() const { return plain_.taps() * depth_ * width_; }

  std::vector<Run> runsOf(int64_t channels) const {
    std::vector<Run> runs;
    for (const Tap& tap : taps) {
      int64_t offset = 0;
      for (int dim = 0; dim < kDims; ++dim)
        offset = offset * input.extents[dim] + tap.shift[dim] - taps[0].shift[dim];
      offset *= input.channels;
      if (runs.empty() || runs.back().offset + runs.back().length != offset)
        runs.push_back({offset, 0});
      runs.back().length += channels;
    }
    return runs;
  }

  void copyWindows(const float* from, int64_t channels, std::span<const Run> runs, Span some,
                   float* windows) const {
    // Whole vectors may be read from any pixel before this.
    const int64_t lastSafe =
        (input.batch * volumeOf(input.extents) - 1) * input.channels - kLanes<Floats16>;
    vectorized(machine.isa, [&, stride = windowStride()]<typename V>() {
      const int64_t ahead = kPixelsAhead * strides.back() * input.channels;
      Cursor cursor(some.begin, output.extents);
      for (int64_t i = 0; i < some.size(); ++i, cursor.advance()) {
        float* to = windows + i * stride;
        auto copy = [&](int64_t offset, int64_t length) {
          for (int64_t at = 0; at < length; at += kLanes<V>) {
            __builtin_prefetch(from + offset + at + ahead);
            store(to + at, load<V>(from + offset + at));
          }
          to += length;
        };
        const int64_t first = input.offsetOf(cursor, strides, taps.front().shift),
                      last = input.offsetOf(cursor, strides, taps.back().shift);
        if (first >= 0 && last >= 0 && last <= lastSafe) {
          for (const Run& run : runs) copy(first + run.offset, run.length);
          continue;
        }
        for (const Tap& tap : taps) {
          const int64_t at = input.offsetOf(cursor, strides, tap.shift);
          if (at >= 0 && at <= lastSafe)
            copy(at, channels);
          else
            to = at < 0 ? std::fill_n(to, channels, 0.0F) : std::copy_n(from + at, channels, to);
        }
      }
    });
  }

  void sum(const Frame& frame, const Piece& piece, Span all, float* sums, float* panel) const {
    const float* from =
        elementsAt<float>(input.address, frame) + piece.group * inputs() + piece.inputs.begin;
    const SourceMatrix grad(
        elementsAt<float>(output.address, frame) + piece.group * outputs() + piece.outputs.begin,
        output.channels, 1);
    const int64_t terms = plain_.taps() * piece.inputs.size(), width = piece.outputs.size();
    const std::vector<Run> runs = runsOf(piece.inputs.size());
    float* const windows = panel + kPixelsAtOnce * kPanel;
    std::vector<const float*> left(terms);
    std::iota(left.begin(), left.end(), windows);
    const int64_t rounds = divideCeil(all.size(), kPixelsAtOnce);
    for (int64_t round = 0; round < rounds; ++round) {
      const Span some = all.share(round, rounds);
      copyWindows(from, piece.inputs.size(), runs, some, windows);
      for (int64_t number = 0; number < panelsOf(width); ++number) {
        const Span columns = columnsOf(number, width);
        const Matrix result{sums + number * terms * kPanel, kPanel, 1};
        packPanel(machine.isa, grad.from(some.begin, columns.begin), some.size(), columns.size(),
                  panel);
        multiply(machine.isa,
                 {left.data(),
                  1,
                  some.size(),
                  windowStride(),
                  panel,
                  {0, terms},
                  {0, columns.size()},
                  result,
                  round ? result : Matrix()},
                 columns.end < width
                     ? grad.memoryOf(some, columnsOf(number + 1, width))
                     : grad.memoryOf({some.end, some.end + some.size()}, columnsOf(0, width)));
      }
    }
  }

  /// Into a row of the first part's panel.
  void addParts(float* total) const {
    for (int64_t part = 1; part < parts_; ++part)
      std::transform(total, total + kPanel, total + part * sumFloats(), total, std::plus());
  }

  void write(const Frame& frame, const Piece& piece, const float* sums) const {
    FilterBlock block(machine.isa, plain_);
    const int64_t depth = piece.inputs.size();
    for (int64_t column = piece.outputs.begin; column < piece.outputs.end; column += kPanel) {
      for (int64_t at = 0; at < depth; at += FilterBlock::kMostInputs) {
        const int64_t first = piece.inputs.begin + at;
        block.select({column, std::min(column + kPanel, piece.outputs.end)},
                     {first, std::min(first + FilterBlock::kMostInputs, piece.inputs.end)});
        for (const Tap& tap : taps)
          block.loadTap(tap.number, sums + (tap.number * depth + at) * kPanel);
        block.write(elementsAt<float>(filter, frame) + piece.group * outputs() * outputStride);
      }
      sums += plain_.taps() * depth * kPanel;
    }
  }

  PlainFilter plain_;
  int64_t depth_, width_;  ///< The most inputs and outputs of a piece.
  int64_t slices_, strips_, parts_ = 1;
  int threads_;
};

}  // namespace

Task bindFilterGradient(const Convolution& conv, Binder& binder) {
  return GeneralFilterGradient(conv, binder);
}

}  // namespace lazuli::runtime::general
