// A 3x3 convolution by Winograd's F(2x2, 3x3), with 16 products for each 36. In integers it is
// exact: the filter's transform is doubled on each side, and so the result is four times too large.
// That transform is cheap enough to make for each panel as it is read, so the weight stays as it
// is.

#include "runtime/gemm/micro_kernel.h"
#include "runtime/quantized/input_rows.h"
#include "runtime/quantized/result_writer.h"
#include "runtime/quantized/steps.h"
#include "runtime/quantized/tile.h"

namespace lazuli::runtime {
namespace {

constexpr int kPlaces = 16, kChannelsInVector = 16;

/// Applies a transform of one dimension to both of a square's.
template <size_t From, typename V>
auto inBothDimensions(const auto& element, const auto& transform) {
  constexpr size_t kTo = std::tuple_size_v<decltype(transform(std::array<V, From>()))>;
  std::array<std::array<V, From>, kTo> halfway;
#pragma GCC unroll 4
  for (size_t i = 0; i < From; ++i) {
    std::array<V, From> row;
#pragma GCC unroll 4
    for (size_t j = 0; j < From; ++j) row[j] = element(i, j);
    const std::array<V, kTo> across = transform(row);
#pragma GCC unroll 4
    for (size_t j = 0; j < kTo; ++j) halfway[j][i] = across[j];
  }
  return [=](size_t column) { return transform(halfway[column]); };
}

/// Writes the 4x4 of a transform, with its places so many int16 apart.
void storePlaces(const auto& columns, int16_t* to, int64_t stride) {
#pragma GCC unroll 4
  for (int j = 0; j < 4; ++j) {
    const std::array<Shorts16, 4> column = columns(j);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) *reinterpret_cast<Shorts16*>(to + (4 * i + j) * stride) = column[i];
  }
}

class QuantizedWinograd {
 public:
  QuantizedWinograd(const QuantizedContraction& step, Binder& binder)
      : direct_(bindQuantizedGemm(step, binder)),
        machine_(binder.machine),
        input_(step, binder),
        weights_(step, binder),
        result_(step, binder, input_.count()),
        givesFloats_(isFloat(step.result.dtype)),
        across_(divideCeil(input_.across.outputs, 2)),
        down_(divideCeil(input_.down.outputs, 2)),
        strips_(panelsOf(weights_.columns)) {
    const int64_t channels = input_.channels, bands = input_.images * down_,
                  most = std::max<int64_t>(
                      machine_.privateCacheBytes / 2 /
                          (across_ * channels * kPlaces * int64_t(sizeof(int16_t))),
                      1);
    for (blocks_ = divideCeil(bands, most);
         blocks_ < bands && !isBalanced(machine_, blocks_ * strips_);)
      ++blocks_;
    const int64_t tallest = divideCeil(bands, blocks_), tiles = tallest * across_;
    // Each place starts in another set of the cache.
    inputStride_ = 2 * conflictFreeStride(tiles * channels / 2);
    filterStride_ = 2 * conflictFreeStride(channels * kPanelColumns / 2);
    productStride_ = conflictFreeStride(tiles * kPanelColumns);
    lineStride_ = (2 * across_ + 2) * channels;
    sumBytes_ = result_.scratchBytes(2 * tallest * input_.across.outputs);
    ownBytes_ = aligned(sumBytes_ + (kPlaces * (inputStride_ + filterStride_ + 2 * productStride_) +
                                     4 * lineStride_) *
                                        sizeof(int16_t));
    threads_ = binder.useThreads(threadsFor(
        machine_, blocks_ * strips_, input_.count() * weights_.columns * weights_.depth / 16));
    binder.needScratch(weights_.scratchBytes() + threads_ * ownBytes_);
    binder.cost.detail += " by Winograd";
  }

  void operator()(const Frame& frame) const {
    const PackedWeights weights = weights_.in(frame);
    if (!input_.isInteger(frame) || !weights.areZerosSmall) return direct_(frame);
    std::vector<ThreadProgress> threads(threads_);
    parallelForStealing(machine_, threads_, blocks_ * strips_, [&](int thread, int64_t item) {
      std::byte* own = frame.scratch + weights_.scratchBytes() + thread * ownBytes_;
      auto* inputs = reinterpret_cast<int16_t*>(own + sumBytes_);
      int16_t* filter = inputs + kPlaces * inputStride_;
      auto* products = reinterpret_cast<float*>(filter + kPlaces * filterStride_);
      const Span bands = Span{0, input_.images * down_}.share(item / strips_, blocks_),
                 rows{firstPixelOf(bands.begin), firstPixelOf(bands.end)},
                 columns = columnsOf(item % strips_, weights_.columns);
      auto& [converted, writer] = threads[thread];
      if (!writer) writer = result_.writer(frame, own);
      if (std::exchange(converted, bands.begin) != bands.begin)
        transformInput(bands, frame,
                       reinterpret_cast<int16_t*>(products + kPlaces * productStride_), inputs);
      for (int64_t column = 0; column < columns.size(); column += kPanelColumns) {
        const int64_t panel = (columns.begin + column) / kPanelColumns;
        transformFilter(weights, panel, filter);
        multiply(bands.size() * across_, inputs, filter, products, weights.wordsOf(panel + 1, 0));
        transformProducts(bands, products, writer->sumsOf(rows, columns).from(0, column));
      }
      writer->finish(rows, columns);
    });
  }

 private:
  /// A band is a row of tiles, and so two lines of the result.
  int64_t firstPixelOf(int64_t band) const {
    return (band / down_ * input_.down.outputs + band % down_ * 2) * input_.across.outputs;
  }

  [[gnu::flatten]] void transformInput(Span bands, const Frame& frame, int16_t* lines,
                                       int16_t* to) const {
    const int64_t channels = input_.channels, lineStride = lineStride_, stride = inputStride_;
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      for (int64_t i = 0; i < 4; ++i)
        input_.writePaddedLine(band / down_, band % down_ * 2 + i, frame,
                               std::span(lines + i * lineStride, lineStride));
      for (int64_t tile = 0; tile < across_; ++tile)
        for (int64_t at = 2 * tile * channels, end = at + channels; at < end;
             at += kChannelsInVector, to += kChannelsInVector)
          storePlaces(inBothDimensions<4, Shorts16>(
                          [&](size_t i, size_t j) {
                            return loadAs<Shorts16>(lines + i * lineStride + j * channels + at);
                          },
                          [](const auto& d) {
                            return std::array<Shorts16, 4>{d[0] - d[2], d[1] + d[2], d[2] - d[1],
                                                           d[1] - d[3]};
                          }),
                      to, stride);
    }
  }

  [[gnu::flatten]] void transformFilter(const PackedWeights& weights, int64_t panel,
                                        int16_t* to) const {
    const int64_t channels = input_.channels, stride = filterStride_;
    withPackedTerms<InShorts>(weights, panel, 0, [&](auto packed) {
      packed.beginGroup();
      for (int64_t channel = 0; channel < channels; channel += kTermsAtOnce, packed.advance())
#pragma GCC unroll 8
        for (int part = 0; part < kTermsAtOnce; ++part, to += kChannelsInVector)
          storePlaces(inBothDimensions<3, Shorts16>(
                          [&](size_t i, size_t j) {
                            return Shorts16(
                                packed.after(int64_t(3 * i + j) * channels).at(part / 2, part % 2));
                          },
                          [](const auto& g) {
                            return std::array<Shorts16, 4>{g[0] + g[0], g[0] + g[2] + g[1],
                                                           g[0] + g[2] - g[1], g[2] + g[2]};
                          }),
                      to, stride);
    });
  }

  void multiply(int64_t tiles, const int16_t* inputs, int16_t* filter, float* products,
                const uint32_t* nextPanel) const {
    const int64_t channels = input_.channels, share = 9 * channels * kPanelColumns / kPlaces;
    for (int place = 0; place < kPlaces; ++place)
      multiplyAllRows<InShorts>(
          tiles,
          {.left = inputs + place * inputStride_,
           .leftStride = channels,
           .runs = 1,
           .runDepth = channels,
           .sums = {products + place * productStride_, kPanelColumns, 1},
           .isFirst = true},
          DecodedTerms<InShorts>(filter + place * filterStride_),
          {reinterpret_cast<const std::byte*>(nextPanel) + place * share, size_t(share)});
  }

  [[gnu::flatten]] void transformProducts(Span bands, const float* products,
                                          const Matrix sums) const {
    const int64_t width = input_.across.outputs, stride = productStride_;
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      const int64_t first = firstPixelOf(band) - firstPixelOf(bands.begin),
                    lines = input_.down.outputs - band % down_ * 2;
      for (int64_t x = 0; x < width; x += 2)
        for (int64_t column = 0; column < kPanelColumns; column += 8, products += 8) {
          // These sums may wrap around, and come right in the end.
          const auto columns = inBothDimensions<4, Words8>(
              [&](size_t i, size_t j) { return loadAs<Words8>(products + (4 * i + j) * stride); },
              [](const auto& m) {
                return std::array<Words8, 2>{m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
              });
#pragma GCC unroll 4
          for (int pixel = 0; pixel < 4; ++pixel) {
            const Ints8 sum = Ints8(columns(pixel % 2)[pixel / 2]) >> 2;
            if (pixel / 2 < lines && x + pixel % 2 < width)
              store(&sums.at(first + pixel / 2 * width + x + pixel % 2, column),
                    givesFloats_ ? toFloats(sum) : Floats8(sum));
          }
        }
    }
  }

  Task direct_;
  Machine machine_;
  InputRows input_;
  BoundWeights weights_;
  BoundResult result_;
  bool givesFloats_;
  int64_t across_, down_, strips_, blocks_;
  int64_t inputStride_, filterStride_, productStride_, lineStride_;
  size_t sumBytes_, ownBytes_;
  int threads_;
};

}  // namespace

Task bindQuantizedWinograd(const QuantizedContraction& step, Binder& binder) {
  // With more channels, four times a sum could overflow.
  constexpr int64_t kFewestChannels = 32, kMostChannels = 608, kFewestPixels = 36;
  const Ints filter = binder.evaluate(step.weight.shape), ones{1, 1};
  if (step.strides != ones || step.dilations != ones || filter[2] != 3 || filter[3] != 3 ||
      binder.machine.byteDots != ByteDots::None || filter[0] % kPanelColumns != 0 ||
      filter[1] % kChannelsInVector != 0 || filter[1] < kFewestChannels ||
      filter[1] > kMostChannels ||
      binder.evaluate(numel(step.result.shape)) < kFewestPixels * filter[0])
    return {};
  return QuantizedWinograd(step, binder);
}

}  // namespace lazuli::runtime
