// A depthwise convolution has too few terms to gain from pairing them, and float32 holds their sums
// exactly. So a thread converts each line of the input once, with its padding, and keeps as many
// lines as the filter spans.

#include "runtime/quantized/input_rows.h"
#include "runtime/quantized/result_writer.h"
#include "runtime/quantized/steps.h"

namespace lazuli::runtime {
namespace {

/// For eight channels of so many pixels. Each tap has its address for the first pixel.
template <int Pixels>
void convolvePixels(std::span<const float* const> taps, int64_t offset, int64_t step,
                    const float* filter, int64_t filterStride, float* to, int64_t channels) {
  std::array<Floats8, Pixels> sums{};
  for (const float* tap : taps) {
    const auto weights = load<Floats8>(std::exchange(filter, filter + filterStride));
#pragma GCC unroll 8
    for (int i = 0; i < Pixels; ++i) sums[i] += weights * load<Floats8>(tap + offset + i * step);
  }
#pragma GCC unroll 8
  for (int i = 0; i < Pixels; ++i) store(to + i * channels, sums[i]);
}

class QuantizedDepthwise {
 public:
  QuantizedDepthwise(const QuantizedContraction& step, Binder& binder)
      : machine_(binder.machine),
        input_(step, binder),
        weights_(step, binder),
        result_(step, binder, input_.count()),
        filterStride_(divideCeil(input_.channels, kPanelColumns) * kPanelColumns),
        lineFloats_(conflictFreeStride((input_.across.inputs + 2 * input_.across.padding) *
                                       input_.channels)),
        keptLines_((input_.down.taps - 1) * input_.down.dilation + 1),
        ownBytes_(result_.scratchBytes(input_.across.outputs) +
                  (keptLines_ * lineFloats_ + paddedDepth(weights_.depth) * filterStride_) *
                      sizeof(float)) {
    const int64_t products = input_.count() * input_.channels * weights_.depth;
    threads_ =
        binder.useThreads(threadsFor(machine_, input_.images * input_.down.outputs, products));
    binder.needScratch(weights_.scratchBytes() + threads_ * ownBytes_);
    binder.cost = {std::format("quantized depthwise {}x{}x{}", input_.count(), weights_.depth,
                               input_.channels),
                   2 * products};
  }

  void operator()(const Frame& frame) const {
    const PackedWeights weights = weights_.in(frame);
    parallelFor(machine_, threads_, input_.images * input_.down.outputs,
                [&](int thread, int64_t begin, int64_t end) {
                  std::byte* own = frame.scratch + weights_.scratchBytes() + thread * ownBytes_;
                  ResultWriter writer = result_.writer(frame, own);
                  convolveLines(
                      {begin, end}, frame, weights,
                      reinterpret_cast<float*>(own + result_.scratchBytes(input_.across.outputs)),
                      writer);
                });
  }

 private:
  void convolveLines(Span lines, const Frame& frame, const PackedWeights& weights, float* kept,
                     ResultWriter& writer) const {
    const ConvolvedAxis &down = input_.down, &across = input_.across;
    float* filter = kept + keptLines_ * lineFloats_;
    for (int64_t column = 0; column < filterStride_; column += kPanelColumns)
      dequantizePanel(weights, column / kPanelColumns, {0, weights.depth}, filter + column,
                      filterStride_);
    Ints held(keptLines_, -1);
    std::vector<const float*> taps(weights_.depth);
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t image = line / down.outputs;
      for (int64_t i = 0; i < down.taps; ++i) {
        const int64_t padded = line % down.outputs * down.stride + i * down.dilation,
                      place = padded % keptLines_,
                      name = image * (down.inputs + 2 * down.padding) + padded;
        if (std::exchange(held[place], name) != name)
          input_.writePaddedLine(image, padded, frame,
                                 std::span(kept + place * lineFloats_, lineFloats_));
        for (int64_t j = 0; j < across.taps; ++j)
          taps[i * across.taps + j] =
              kept + place * lineFloats_ + j * across.dilation * input_.channels;
      }
      const Span rows{line * across.outputs, (line + 1) * across.outputs},
          columns{0, input_.channels};
      convolveLine(taps, filter, writer.sumsOf(rows, columns).data);
      writer.finish(rows, columns);
    }
  }

  /// There are at least eight channels. The last vector and the last pixels overlap the ones
  /// before.
  void convolveLine(std::span<const float* const> taps, const float* filter, float* sums) const {
    const int64_t channels = input_.channels, width = input_.across.outputs,
                  step = input_.across.stride * channels;
    auto inRuns = [&]<int Pixels>() {
      for (int64_t start = 0; start < width; start += Pixels)
        for (int64_t x = std::min(start, width - Pixels), next = 0; next < channels; next += 8) {
          const int64_t channel = std::min(next, channels - 8);
          convolvePixels<Pixels>(taps, x * step + channel, step, filter + channel, filterStride_,
                                 sums + x * channels + channel, channels);
        }
    };
    constexpr int kPixels = 7;
    if (width >= kPixels) return inRuns.operator()<kPixels>();
    inRuns.operator()<1>();
  }

  Machine machine_;
  InputRows input_;
  BoundWeights weights_;
  BoundResult result_;
  int64_t filterStride_, lineFloats_, keptLines_;
  size_t ownBytes_;
  int threads_;
};

}  // namespace

Task bindQuantizedDepthwise(const QuantizedContraction& step, Binder& binder) {
  return QuantizedDepthwise(step, binder);
}

}  // namespace lazuli::runtime
