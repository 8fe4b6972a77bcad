// Each group is a matrix product. Forward, a row is a pixel of the output, and its segments are the
// pixels of the input that the taps meet. The gradient for the input is the same with the roles
// exchanged, in phases as `indirection.h` describes. The gradient for the filter sums over pixels.

#include "runtime/conv/general_convolution.h"

#include <numeric>

#include "runtime/gemm/blocked_gemm.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime {
namespace {

/// Missing dimensions come first, and have the extent 1.
constexpr int kDims = 3;
using Point = std::array<int64_t, kDims>;

int64_t volumeOf(const Point& extents) { return extents[0] * extents[1] * extents[2]; }

Point lastDims(const Ints& values, size_t count, int64_t missing) {
  Point point{missing, missing, missing};
  for (size_t i = 1; i <= count; ++i) point.at(kDims - i) = values[values.size() - i];
  return point;
}

Point pointAt(int64_t number, const Point& extents) {
  return {number / extents[2] / extents[1] % extents[0], number / extents[2] % extents[1],
          number % extents[2]};
}

/// A channels-last batch.
struct Volumes {
  Volumes(const View& view, Binder& binder) : address(binder.address(view)) {
    const Ints shape = binder.evaluate(view.shape);
    batch = shape[0], channels = shape[1], extents = lastDims(shape, shape.size() - 2, 1);
  }

  /// Of the pixel at `position * steps + shift`, or -1 if that is outside.
  int64_t offsetOf(int64_t image, const Point& position, const Point& steps,
                   const Point& shift) const {
    for (int dim = 0; dim < kDims; ++dim) {
      const int64_t at = position[dim] * steps[dim] + shift[dim];
      if (at < 0 || at >= extents[dim]) return -1;
      image = image * extents[dim] + at;
    }
    return image * channels;
  }

  Address address;
  int64_t batch, channels;
  Point extents;
};

struct Tap {
  Point shift;           ///< From a row's place to the pixel that it reads.
  int64_t filterOffset;  ///< Of its first weight.
};

/// What all directions know about a convolution.
struct Geometry {
  Geometry(const Convolution& conv, Binder& binder)
      : machine(binder.machine),
        input(conv.input, binder),
        output(conv.output, binder),
        filter(binder.address(conv.filter)),
        groups(conv.groups),
        strides(lastDims(conv.strides, conv.strides.size(), 1)) {
    const size_t dims = conv.strides.size();
    const Ints filterStrides = binder.evaluate(conv.filter.strides);
    outputStride = filterStrides[0], inputStride = filterStrides[1];
    const Point window = lastDims(binder.evaluate(conv.filter.shape), dims, 1),
                tapStrides = lastDims(filterStrides, dims, 0),
                padding = lastDims(conv.padding, dims, 0),
                dilations = lastDims(conv.dilations, dims, 1);
    for (int64_t number = 0; number < volumeOf(window); ++number) {
      const Point place = pointAt(number, window);
      Tap& tap = taps.emplace_back();
      for (int dim = 0; dim < kDims; ++dim) {
        tap.shift[dim] = place[dim] * dilations[dim] - padding[dim];
        tap.filterOffset += place[dim] * tapStrides[dim];
      }
    }
  }

  int64_t inputs() const { return input.channels / groups; }
  int64_t outputs() const { return output.channels / groups; }
  int64_t pixels() const { return output.batch * volumeOf(output.extents); }
  int64_t multiplications() const {
    return pixels() * output.channels * inputs() * std::ssize(taps);
  }

  Machine machine;
  Volumes input, output;
  Address filter;
  int64_t groups, outputStride, inputStride;
  Point strides;
  std::vector<Tap> taps;
};

/// Forward, or the gradient for the input.
class GeneralCorrelation : Geometry {
 public:
  GeneralCorrelation(const Convolution& conv, Binder& binder)
      : Geometry(conv, binder),
        isForward_(conv.direction == Convolution::Forward),
        bias_(binder.address(conv.bias)),
        depth_(isForward_ ? inputs() : outputs()),
        columns_(isForward_ ? outputs() : inputs()),
        zeros_(depth_) {
    for (int64_t number = 0; number < volumeOf(resultSteps()); ++number)
      addPhase(pointAt(number, resultSteps()));
    threads_ = binder.useThreads(threadsFor(machine, groups * blocks_, multiplications() / 8));
    ownBytes_ = aligned(kBlockRows * (kPanel * sizeof(float) + taps.size() * sizeof(float*)));
    const size_t packedBytes = groups * groupFloats_ * sizeof(float);
    stagedBytes_ = binder.mayPack(conv.filter) ? 0 : packedBytes;
    binder.needScratch(stagedBytes_ + threads_ * ownBytes_);
    if (stagedBytes_) return;
    Ints identity{isForward_, groups, depth_, columns_, outputStride, inputStride};
    for (const Phase& phase : phases_) {
      identity.push_back(std::ssize(phase.taps));
      for (const Tap& tap : phase.taps) identity.push_back(tap.filterOffset);
    }
    binder.packings[conv.filter.slot] = {
        {PackedLayout::GeneralFilter, identity},
        packedBytes,
        asBytes([*this](float* plain, float* packed) { pack(plain, packed); }),
        asBytes([*this](float* plain, float* packed) {
          forEachWeight([=](int64_t to, int64_t from) { plain[to] = packed[from]; });
        })};
  }

  void operator()(const Frame& frame) const {
    float* packed = elementsAt<float>(filter, frame);
    if (stagedBytes_) {
      pack(packed, reinterpret_cast<float*>(frame.scratch));
      packed = reinterpret_cast<float*>(frame.scratch);
    }
    parallelForStealing(machine, threads_, groups * blocks_, [&](int thread, int64_t item) {
      const int64_t group = item % groups, block = item / groups;
      const Phase& phase = *--std::ranges::upper_bound(phases_, block, {}, &Phase::firstBlock);
      const int64_t first = (block - phase.firstBlock) * kBlockRows;
      multiplyBlock(frame, phase, group, {first, std::min(first + kBlockRows, phase.rows)},
                    packed + group * groupFloats_ + phase.packedOffset,
                    frame.scratch + stagedBytes_ + thread * ownBytes_);
    });
  }

 private:
  static constexpr int64_t kBlockRows = 8 * kTileRows;
  static constexpr Point kOnes{1, 1, 1};

  struct Phase {
    Point start, extents;
    int64_t rows, firstBlock, packedOffset;
    std::vector<Tap> taps;
  };

  const Volumes& source() const { return isForward_ ? input : output; }
  const Volumes& result() const { return isForward_ ? output : input; }
  const Point& sourceSteps() const { return isForward_ ? strides : kOnes; }
  const Point& resultSteps() const { return isForward_ ? kOnes : strides; }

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
    blocks_ += divideCeil(phase.rows, kBlockRows);
    groupFloats_ += packedFloats(std::ssize(phase.taps) * depth_, columns_);
    phases_.push_back(std::move(phase));
  }

  /// Calls `visit` with each weight's place in the plain filter and in the packed one.
  void forEachWeight(const auto& visit) const {
    const int64_t panels = panelsOf(columns_), down = isForward_ ? inputStride : outputStride,
                  across = isForward_ ? outputStride : inputStride;
    const int threads = threadsFor(machine, groups * panels, 4 * groups * groupFloats_);
    parallelForStealing(machine, threads, groups * panels, [&](int, int64_t item) {
      const int64_t group = item / panels, panel = item % panels;
      const Span columns = columnsOf(panel, columns_);
      for (const Phase& phase : phases_) {
        int64_t packed = group * groupFloats_ + phase.packedOffset +
                         panel * std::ssize(phase.taps) * depth_ * kPanel;
        for (const Tap& tap : phase.taps) {
          const int64_t plain =
              group * outputs() * outputStride + tap.filterOffset + columns.begin * across;
          for (int64_t row = 0; row < depth_; ++row, packed += kPanel)
            for (int64_t i = 0; i < columns.size(); ++i)
              visit(plain + row * down + i * across, packed + i);
        }
      }
    });
  }

  void pack(const float* plain, float* packed) const {
    if (columns_ % kPanel) std::fill_n(packed, groups * groupFloats_, 0.0F);
    forEachWeight([=](int64_t from, int64_t to) { packed[to] = plain[from]; });
  }

  void multiplyBlock(const Frame& frame, const Phase& phase, int64_t group, Span rows,
                     const float* packed, std::byte* scratch) const {
    const Matrix sums{reinterpret_cast<float*>(scratch), kPanel, 1};
    auto** left = reinterpret_cast<const float**>(sums.data + kBlockRows * kPanel);
    const float* from = elementsAt<float>(source().address, frame) + group * depth_;
    const int64_t segments = std::ssize(phase.taps);
    std::array<float*, kBlockRows> targets;
    for (int64_t i = 0; i < rows.size(); ++i) {
      const int64_t image = (rows.begin + i) / volumeOf(phase.extents);
      const Point place = pointAt(rows.begin + i, phase.extents);
      targets[i] = elementsAt<float>(result().address, frame) + group * columns_ +
                   result().offsetOf(image, place, resultSteps(), phase.start);
      for (int64_t tap = 0; tap < segments; ++tap) {
        const int64_t at = source().offsetOf(image, place, sourceSteps(), phase.taps[tap].shift);
        left[tap * rows.size() + i] = at < 0 ? zeros_.data() : from + at;
      }
    }
    for (int64_t panel = 0; panel < panelsOf(columns_); ++panel) {
      const Span columns = columnsOf(panel, columns_);
      float* bias =
          bias_ ? elementsAt<float>(*bias_, frame) + group * columns_ + columns.begin : nullptr;
      multiply(machine.isa,
               {left,
                segments,
                depth_,
                1,
                packed + panel * segments * depth_ * kPanel,
                {0, rows.size()},
                {0, columns.size()},
                sums,
                {bias, 0, 1}},
               {});
      for (int64_t i = 0; i < rows.size(); ++i)
        std::copy_n(&sums.at(i, 0), columns.size(), targets[i] + columns.begin);
    }
  }

  bool isForward_;
  std::optional<Address> bias_;
  int64_t depth_, columns_, blocks_ = 0, groupFloats_ = 0;
  std::vector<float> zeros_;
  std::vector<Phase> phases_;
  int threads_;
  size_t ownBytes_, stagedBytes_;
};

/// An item is some terms, which go by taps and then inputs, by one panel of a group's outputs.
class GeneralFilterGradient : Geometry {
 public:
  GeneralFilterGradient(const Convolution& conv, Binder& binder)
      : Geometry(conv, binder),
        terms_(std::ssize(taps) * inputs()),
        slices_(divideCeil(terms_, kMostTerms)),
        items_(groups * panelsOf(outputs()) * slices_),
        threads_(binder.useThreads(threadsFor(machine, items_, multiplications() / 8))) {
    binder.needScratch(threads_ * sizeof(Scratch));
  }

  void operator()(const Frame& frame) const {
    parallelForStealing(machine, threads_, items_, [&](int thread, int64_t item) {
      const int64_t panels = panelsOf(outputs());
      sumItem(frame, item / slices_ / panels, columnsOf(item / slices_ % panels, outputs()),
              Span{0, terms_}.share(item % slices_, slices_),
              reinterpret_cast<Scratch*>(frame.scratch)[thread]);
    });
  }

 private:
  static constexpr int64_t kMostTerms = 24 * kTileRows, kPixelsAtOnce = 128;

  struct Scratch {
    std::array<float, kPixelsAtOnce * kPanel> grad;
    std::array<float, kPixelsAtOnce * kMostTerms> windows;
    std::array<float, kMostTerms * kPanel> sums;
  };

  void copyWindow(const float* from, int64_t pixel, Span terms, float* to) const {
    const int64_t image = pixel / volumeOf(output.extents), depth = inputs();
    const Point place = pointAt(pixel, output.extents);
    int64_t skipped = terms.begin % depth, left = terms.size();
    for (const Tap* tap = &taps[terms.begin / depth]; left > 0; ++tap, skipped = 0) {
      const int64_t at = input.offsetOf(image, place, strides, tap->shift),
                    count = std::min(depth - skipped, left);
      to = at < 0 ? std::fill_n(to, count, 0.0F) : std::copy_n(from + at + skipped, count, to);
      left -= count;
    }
  }

  void sumItem(const Frame& frame, int64_t group, Span columns, Span terms, Scratch& own) const {
    const int64_t firstOutput = group * outputs() + columns.begin;
    const float* from = elementsAt<float>(input.address, frame) + group * inputs();
    const Matrix grad{elementsAt<float>(output.address, frame), output.channels, 1},
        sums{own.sums.data(), kPanel, 1};
    std::array<const float*, kMostTerms> left;
    std::iota(left.begin(), left.end(), own.windows.data());
    for (int64_t first = 0; first < pixels(); first += kPixelsAtOnce) {
      const int64_t count = std::min(kPixelsAtOnce, pixels() - first);
      packPanel(machine.isa, grad.from(first, firstOutput), count, columns.size(), own.grad.data());
      for (int64_t i = 0; i < count; ++i)
        copyWindow(from, first + i, terms, &own.windows[i * kMostTerms]);
      multiply(machine.isa,
               {left.data(),
                1,
                count,
                kMostTerms,
                own.grad.data(),
                {0, terms.size()},
                {0, columns.size()},
                sums,
                first ? sums : Matrix()},
               {});
    }
    for (int64_t term = terms.begin; term < terms.end; ++term) {
      float* to = elementsAt<float>(filter, frame) + firstOutput * outputStride +
                  taps[term / inputs()].filterOffset + term % inputs() * inputStride;
      for (int64_t i = 0; i < columns.size(); ++i)
        to[i * outputStride] = sums.at(term - terms.begin, i);
    }
  }

  int64_t terms_, slices_, items_;
  int threads_;
};

}  // namespace

Task bindGeneralConvolution(const Convolution& conv, Binder& binder) {
  require(conv.strides.size() <= kDims && conv.operandType() == DType::Float32,
          "this runtime has no convolution of {} in {} dimensions", conv.operandType(),
          conv.strides.size());
  if (conv.direction == Convolution::GradFilter) return GeneralFilterGradient(conv, binder);
  return GeneralCorrelation(conv, binder);
}

}  // namespace lazuli::runtime
