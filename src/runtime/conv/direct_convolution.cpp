#include <algorithm>

#include "runtime/conv/correlation.h"

namespace lazuli::runtime {
namespace {

/// A segment is one row of an output pixel's window. Most are contiguous in the input. Those that
/// reach into the padding, or are dilated, are copied.
class WindowRows : public LeftOperand {
 public:
  WindowRows(const Correlation& sizes, const float* input) : sizes_(sizes), input_(input) {}

  void locate(Span rows, int64_t segment, Span depth, const float** pointers,
              float* spare) const override {
    const Images &in = sizes_.input, &out = sizes_.output;
    Span taps{depth.begin / in.channels, divideCeil(depth.end, in.channels)};
    const int64_t stride = sizes_.strides[1], dilation = sizes_.dilations[1];
    const float* zeros = nullptr;
    int64_t x = rows.begin % out.width, y = rows.begin / out.width % out.height,
            image = rows.begin / out.width / out.height;
    for (const float** end = pointers + rows.size(); pointers < end; x = 0) {
      int64_t top = y * sizes_.strides[0] - sizes_.padding[0] + segment * sizes_.dilations[0];
      const float* line = input_ + in.pixel(image, top, 0) * in.channels;
      // The first tap may be up to here, for all to be neighbours in the image.
      int64_t lastPlain =
          in.contains(top, 0) && (taps.size() == 1 || dilation == 1) ? in.width - taps.size() : -1;
      int64_t left = x * stride - sizes_.padding[1] + taps.begin * dilation,
              skipped = depth.begin - taps.begin * in.channels;
      for (const float** stop = std::min(end, pointers + out.width - x); pointers < stop;
           ++pointers, left += stride) {
        if (left >= 0 && left <= lastPlain) {
          *pointers = line + left * in.channels + skipped;
        } else if (zeros && !in.contains(top, 0)) {
          *pointers = zeros;
        } else {
          if (!in.contains(top, 0)) zeros = spare;
          *pointers = spare;
          spare = copyTaps(line, top, left, skipped, depth.size(), spare);
        }
      }
      if (++y == out.height) y = 0, ++image;
    }
  }

  /// A pixel of the output stands for a stride of the input, in the lowest lines of its window.
  PrefetchRange memoryOf(Span rows) const override {
    const Images &in = sizes_.input, &out = sizes_.output;
    const int64_t down = sizes_.strides[0], newLines = std::min(down, sizes_.filter.height),
                  firstNew = (sizes_.filter.height - 1) * sizes_.dilations[0] + 1 - newLines -
                             sizes_.padding[0];
    auto placeOf = [&](int64_t pixel) {
      const int64_t line = pixel / out.width;
      return in.pixel(line / out.height, line % out.height * down + firstNew,
                      pixel % out.width * sizes_.strides[1] * newLines) *
             in.channels;
    };
    if (newLines < down) return {};
    return {input_ + placeOf(rows.begin),
            std::max<int64_t>(placeOf(rows.end) - placeOf(rows.begin), 0)};
  }

 private:
  float* copyTaps(const float* line, int64_t y, int64_t x, int64_t skipped, int64_t count,
                  float* to) const {
    const Images& in = sizes_.input;
    for (float* end = to + count; to < end; x += sizes_.dilations[1], skipped = 0) {
      int64_t length = std::min(in.channels - skipped, end - to);
      to = in.contains(y, x) ? std::copy_n(line + x * in.channels + skipped, length, to)
                             : std::fill_n(to, length, 0.0F);
    }
    return to;
  }

  const Correlation& sizes_;
  const float* input_;
};

/// A packed filter is `[panel][tap][input][output]`.
int64_t placeOfTap(const PlainFilter& filter, const FilterBlock& block, int64_t tap) {
  const int64_t panel = block.outputs().begin / kPanel;
  return ((panel * filter.taps() + tap) * filter.inputs + block.inputs().begin) * kPanel;
}

}  // namespace

DirectConvolution::DirectConvolution(const Machine& machine, const Correlation& sizes,
                                     bool isPaired)
    : machine_(machine),
      sizes_(sizes),
      filter_(sizes.filter.plain()),
      isPaired_(isPaired),
      // Few pixels take as long as a whole tile, since they wait for the filter.
      threads_(threadsFor(machine_, sizes.output.pixels() * sizes.filter.outputs,
                          std::max(sizes.output.pixels(), kTileRows) * filter_.outputs *
                              filter_.inputs * filter_.taps() / 8)),
      gemm_(machine,
            {sizes.output.pixels(), sizes.filter.outputs, sizes.filter.height,
             sizes.filter.width * sizes.filter.inputs},
            threads_, /*isPacked=*/true) {}

int64_t DirectConvolution::filterFloats() const {
  return packedFloats(sizes_.filter.taps() * sizes_.filter.inputs, sizes_.filter.outputs);
}

void DirectConvolution::pack(const float* plain, float* packed) const {
  forEachBlock(machine_, filter_, [&](FilterBlock& block) {
    block.read(plain);
    for (int64_t tap = 0; tap < filter_.taps(); ++tap)
      block.storeTap(tap, packed + placeOfTap(filter_, block, tap));
  });
}

void DirectConvolution::unpack(float* plain, const float* packed) const {
  forEachBlock(machine_, filter_, [&](FilterBlock& block) {
    for (int64_t tap = 0; tap < filter_.taps(); ++tap)
      block.loadTap(tap, packed + placeOfTap(filter_, block, tap));
    block.write(plain);
  });
}

void DirectConvolution::run(const Correlation::Operands& operands, std::byte* scratch) const {
  WindowRows windows(sizes_, operands.input);
  parallelForStealing(machine_, threads_, gemm_.parts(), [&](int thread, int64_t part) {
    gemm_.run({windows,
               {operands.filter, 0, 0},
               {operands.output, sizes_.filter.outputs, 1},
               operands.bias,
               operands.epilogue,
               isPaired_},
              int(part), scratch + thread * gemm_.scratchBytesPerThread());
  });
}

}  // namespace lazuli::runtime
