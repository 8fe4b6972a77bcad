// Matmuls and convolutions by a quantized weight. An item of work is a block of rows by a strip of
// 64 columns. A thread converts the block's rows once, and keeps them for its next strips.
//
//   up to four rows                    each weight is decoded in a register as it is read
//   more rows of integers              a panel is decoded into the first cache, for all of them,
//                                      in the fastest form that `arithmetic.h` has for its values
//   more rows of floats                a strip is dequantized for the micro-kernel of float32

#include "runtime/gemm/micro_kernel.h"
#include "runtime/quantized/input_rows.h"
#include "runtime/quantized/outliers.h"
#include "runtime/quantized/result_writer.h"
#include "runtime/quantized/steps.h"
#include "runtime/quantized/tile.h"
#ifdef __aarch64__
#include "runtime/quantized/neon/byte_arithmetic.h"
#include "runtime/quantized/neon/nibble_row.h"
#else
#include "runtime/quantized/x86/nibble_row.h"
#include "runtime/quantized/x86/outlier_products.h"
#endif

namespace lazuli::runtime {
namespace {

constexpr int kFewRows = 4;
constexpr int64_t kRowsAtOnce = 16, kMostRowsInBlock = 256;
/// What is decoded at once fills half of the first cache. Floats come from the second.
constexpr int64_t kDecodedDepth = 512, kDequantizedDepth = 256;

class QuantizedGemm {
 public:
  QuantizedGemm(const QuantizedContraction& step, Binder& binder)
      : machine_(binder.machine),
        input_(step, binder),
        weights_(step, binder),
        result_(step, binder, input_.count()),
        givesFloats_(isFloat(step.result.dtype)),
        // A thread's share of a lone row's few strips would be too unequal.
        stripWidth_(input_.count() > 1 ? kPanel
                                       : std::max(Epilogue::kWidestForOneRow,
                                                  step.epilogue ? step.epilogue->width : 0)),
        strips_(divideCeil(weights_.columns, stripWidth_)),
        // An odd number of cache lines for each type of element.
        leftStride_((divideCeil(weights_.depth, 64) | 1) * 64 - (weights_.depth <= 32 ? 32 : 0)) {
    const int64_t rows = input_.count(), groupDepth = paddedDepth(weights_.depth) / weights_.groups;
    blockRows_ = chooseBlockRows();
    sliceDepth_ = step.weightScale ? std::max<int64_t>(kDecodedDepth / groupDepth, 1) * groupDepth
                                   : kDecodedDepth;
    items_ = divideCeil(rows, blockRows_) * strips_;
    threads_ = binder.useThreads(threadsFor(
        machine_, items_, std::max(rows, 2 * kTileRows) * weights_.columns * weights_.depth / 8));
    leftBytes_ =
        aligned(std::max<size_t>(blockRows_ * sizeof(float), 2 * paddedRows()) * leftStride_);
    spareBytes_ = aligned(blockRows_ * (kPanelColumns + 1) * sizeof(float));
    ownBytes_ = leftBytes_ + spareBytes_ + result_.scratchBytes(blockRows_) +
                std::max(kDequantizedDepth * kPanel * sizeof(float),
                         sliceDepth_ * kPanelColumns * sizeof(int16_t));
    binder.needScratch(weights_.scratchBytes() + threads_ * ownBytes_);
    binder.cost = {std::format("quantized {}x{}x{}", rows, weights_.depth, weights_.columns),
                   2 * rows * weights_.depth * weights_.columns};
  }

  void operator()(const Frame& frame) const {
    const PackedWeights weights = weights_.in(frame);
    const int64_t largestProduct = int64_t(255) * (weights.zeros ? 128 + 255 : 128);
    const bool mayOverflow = givesFloats_ && weights.groupDepth > INT32_MAX / largestProduct;
    if (!input_.isInteger(frame) || !weights.areZerosSmall || mayOverflow)
      return run<InFloats>(frame, weights);
    if (weights.zeros || blockRows_ <= kFewRows) return run<InShorts>(frame, weights);
#ifdef __aarch64__
    if (machine_.byteDots == ByteDots::Neon) return run<WithDotProducts>(frame, weights);
#else
    using enum ByteDots;
    if (machine_.byteDots == VexVnni) return run<WithVnni<VexVnni> >(frame, weights);
    if (machine_.byteDots == EvexVnni) return run<WithVnni<EvexVnni> >(frame, weights);
    if (weights.scales && weights.bits == 4) return run<InNibbles>(frame, weights);
    if (weights.outlierStarts) return run<WithoutOutliers>(frame, weights);
#endif
    run<InShorts>(frame, weights);
  }

 private:
  /// One thread's rows, in its scratch memory.
  template <typename Element>
  struct Block {
    Element* left;
    float* spare;
    int32_t* zeros;
    std::byte* decoded;
    int64_t rows;
    const std::optional<NibbleRow>& nibbleRow;
  };

  /// Rows of bytes are followed by their transposed copy.
  int64_t paddedRows() const { return divideCeil(blockRows_, kTransposedRows) * kTransposedRows; }
  uint8_t* transposedOf(const Block<uint8_t>& block) const {
    return block.left + paddedRows() * leftStride_;
  }

  int64_t chooseBlockRows() const {
    const int64_t rows = input_.count(), rowBytes = leftStride_ * (isFloat(input_.dtype) ? 4 : 2);
    const int64_t most =
        std::clamp(machine_.privateCacheBytes / 2 / rowBytes, kTransposedRows, kMostRowsInBlock);
    for (int64_t blocks = divideCeil(rows, most);; ++blocks) {
      const int64_t size = std::min(
                        rows, divideCeil(divideCeil(rows, blocks), kRowsAtOnce) * kRowsAtOnce),
                    items = divideCeil(rows, size) * strips_;
      if (isBalanced(machine_, items) || size <= kTransposedRows) return size;
    }
  }

  template <typename Arithmetic>
  void run(const Frame& frame, const PackedWeights& weights) const {
    using Element = Arithmetic::Element;
    struct Progress : ThreadProgress {
      std::optional<NibbleRow> nibbleRow;
    };
    std::vector<Progress> threads(threads_);
    parallelForStealing(machine_, threads_, items_, [&](int thread, int64_t item) {
      const int64_t first = item / strips_ * blockRows_;
      const Span rows{first, std::min(first + blockRows_, input_.count())},
          columns{item % strips_ * stripWidth_,
                  std::min((item % strips_ + 1) * stripWidth_, weights_.columns)};
      std::byte* own = frame.scratch + weights_.scratchBytes() + thread * ownBytes_;
      auto* spare = reinterpret_cast<float*>(own + leftBytes_);
      const Block<Element> block{reinterpret_cast<Element*>(own),
                                 spare,
                                 reinterpret_cast<int32_t*>(spare + blockRows_ * kPanelColumns),
                                 own + leftBytes_ + spareBytes_,
                                 rows.size(),
                                 threads[thread].nibbleRow};
      std::optional<ResultWriter>& writer = threads[thread].writer;
      if (!writer)
        writer = result_.writer(frame, own + ownBytes_ - result_.scratchBytes(blockRows_));
      if (std::exchange(threads[thread].converted, first) != first) {
        input_.write(rows, frame, block.left, leftStride_);
        for (int64_t row = 0; kIsInBytes<Arithmetic> && row < rows.size(); ++row)
          block.zeros[row] = input_.zeroAs<Element>(first + row, frame);
        if constexpr (std::is_same_v<Arithmetic, InShorts>)
          if (input_.count() == 1 && weights.bits == 4 && weights.scales && !weights.zeros &&
              NibbleRow::runsOn(machine_))
            threads[thread].nibbleRow.emplace(
                block.left, input_.zeroAs<int8_t>(0, frame), weights,
                reinterpret_cast<std::byte*>(block.left + leftStride_));
        if constexpr (TakesOutliers<Arithmetic>)
          transposeInput(block.left, block.rows, leftStride_, weights.depth, transposedOf(block));
      }
      multiplyStrip<Arithmetic>(block, weights, columns, writer->sumsOf(rows, columns));
      writer->finish(rows, columns);
    });
  }

  template <typename Arithmetic>
  void multiplyStrip(const auto& block, const PackedWeights& weights, Span columns,
                     const Matrix& sums) const {
    if constexpr (std::is_same_v<Arithmetic, InFloats>)
      if (block.rows > kFewRows) return multiplyDequantized(block, weights, columns, sums);
    for (int64_t column = 0; column < columns.size(); column += kPanelColumns) {
      const int64_t panel = (columns.begin + column) / kPanelColumns,
                    width = columns.size() - column;
      const Matrix target =
          width >= kPanelColumns ? sums.from(0, column) : Matrix{block.spare, kPanelColumns, 1};
      if constexpr (kIsInBytes<Arithmetic>)
        multiplyDecoded<Arithmetic>(block, weights, panel, target);
      else if (block.nibbleRow)
        block.nibbleRow->multiply(weights, panel, target.data);
      else if (block.rows <= kFewRows)
        multiplyPacked<Arithmetic>(block, weights, panel, target);
      else if constexpr (std::is_same_v<Arithmetic, InShorts>)
        multiplyDecoded<Arithmetic>(block, weights, panel, target);
      for (int64_t row = 0; width < kPanelColumns && row < block.rows; ++row)
        std::memcpy(&sums.at(row, column), &target.at(row, 0), width * sizeof(float));
    }
  }

  template <typename Arithmetic>
  auto tileOf(const auto& block, const PackedWeights& weights, int64_t panel, Span terms,
              const Matrix& sums) const {
    const int64_t groupDepth = std::min(weights.groupDepth, terms.size()),
                  runDepth = runDepthFor<Arithmetic>(groupDepth);
    return QuantizedTile<typename Arithmetic::Element>{
        .left = block.left + terms.begin,
        .leftStride = leftStride_,
        .leftZeros = block.zeros,
        .runs = terms.size() / runDepth,
        .runDepth = runDepth,
        .runsInGroup = groupDepth / runDepth,
        .scales = weights.entryOf(weights.scales, panel, terms.begin),
        .sums = sums,
        .isFirst = terms.begin == 0,
        .givesFloats = givesFloats_ && terms.end == weights.depth};
  }

  template <typename Arithmetic>
  void multiplyPacked(const auto& block, const PackedWeights& weights, int64_t panel,
                      const Matrix& sums) const {
    withPackedTerms<Arithmetic>(weights, panel, 0, [&](const auto& packed) {
      multiplyQuantizedRows<Arithmetic, kFewRows>(
          block.rows, tileOf<Arithmetic>(block, weights, panel, {0, weights.depth}, sums), packed);
    });
  }

  template <typename Arithmetic>
  void multiplyDecoded(const auto& block, const PackedWeights& weights, int64_t panel,
                       const Matrix& sums) const {
    constexpr bool kHasOutliers = TakesOutliers<Arithmetic>;
    const int64_t sliceDepth = kHasOutliers ? kDepthOfOutlierLists : sliceDepth_;
    for (int64_t term = 0; term < weights.depth; term += sliceDepth) {
      const Span terms{term, std::min(term + sliceDepth, weights.depth)};
      DecodedTerms<Arithmetic> decoded(weights, panel, terms, block.decoded);
      auto tile = tileOf<Arithmetic>(block, weights, panel, terms, sums);
      if constexpr (kHasOutliers) {
        takeOutliers(weights, panel, terms, decoded, transposedOf(block), block.rows, sums);
        tile.isFirst = false;
      }
      // The next slice follows this one.
      multiplyAllRows<Arithmetic>(
          block.rows, tile, decoded,
          {reinterpret_cast<const std::byte*>(weights.wordsOf(panel, terms.end)),
           size_t(std::min(sliceDepth, weights.depth) * kPanelColumns * weights.bits / 8)});
    }
  }

  void multiplyDequantized(const Block<float>& block, const PackedWeights& weights, Span columns,
                           const Matrix& sums) const {
    auto* strip = reinterpret_cast<float*>(block.decoded);
    auto* left = reinterpret_cast<const float**>(block.spare);
    for (int64_t term = 0; term < weights.depth; term += kDequantizedDepth) {
      const Span terms{term, std::min(term + kDequantizedDepth, weights.depth)};
      for (int64_t column = 0; column < columns.size(); column += kPanelColumns)
        dequantizePanel(weights, (columns.begin + column) / kPanelColumns, terms, strip + column,
                        kPanel);
      for (int64_t row = 0; row < block.rows; ++row)
        left[row] = block.left + row * leftStride_ + term;
      multiply(machine_.isa,
               {left,
                1,
                terms.size(),
                1,
                strip,
                {0, block.rows},
                {0, columns.size()},
                sums,
                term > 0 ? sums : Matrix()},
               {});
    }
  }

  Machine machine_;
  InputRows input_;
  BoundWeights weights_;
  BoundResult result_;
  bool givesFloats_;
  int64_t stripWidth_, strips_, leftStride_, blockRows_, sliceDepth_, items_;
  int threads_;
  size_t leftBytes_, spareBytes_, ownBytes_;  // of a thread's scratch memory
};

}  // namespace

Task bindQuantizedGemm(const QuantizedContraction& step, Binder& binder) {
  return QuantizedGemm(step, binder);
}

}  // namespace lazuli::runtime
