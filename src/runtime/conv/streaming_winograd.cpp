#include <atomic>

#include "runtime/conv/winograd.h"

namespace lazuli::runtime {

StreamingWinograd::StreamingWinograd(const Machine& machine, const Correlation& sizes, int tile)
    : WinogradTiles(machine, sizes, tile) {
  divide(tiles_, /*separately=*/false);
  busyShare_ = shareOfTeam(tiles_, panelsOf(filter_.outputs), panelsOf(filter_.outputs));
}

size_t StreamingWinograd::scratchBytes() const {
  return (floatsOf(tiles_, sizes_.filter.inputs) + teamSize_ * ownFloats()) * sizeof(float);
}

/// The squares go by panels, and then by inputs. Nothing unless the taps are innermost.
PrefetchRange StreamingWinograd::memoryOf(const float* plain, int64_t square) const {
  const int64_t deep = panelsOf(filter_.inputs);
  if (square >= deep * panelsOf(filter_.outputs) ||
      std::min(filter_.inputStride, filter_.outputStride) != filter_.taps())
    return {};
  return {plain + square / deep * kPanel * filter_.outputStride +
              square % deep * kPanel * filter_.inputStride,
          kPanel * filter_.taps(), kPanel, std::max(filter_.inputStride, filter_.outputStride)};
}

void StreamingWinograd::multiplySquare(const Points& left, const Points& weights, Span inputs,
                                       int64_t columns, const Points& products,
                                       const PrefetchRange& upcoming) const {
  std::array<const float*, kMostBlockTiles> rows;
  for (int64_t point = 0; point < points_; ++point) {
    for (int64_t i = 0; i < tiles_; ++i) rows[i] = left.at(point, i, inputs.begin);
    const Matrix sums{products.at(point, 0, 0), kPanel, 1};
    const Span runs = Span{0, upcoming.runs}.share(point, points_);
    multiply(machine_.isa,
             {rows.data(),
              1,
              inputs.size(),
              1,
              weights.at(point, 0, 0),
              {0, tiles_},
              {0, columns},
              sums,
              inputs.begin ? sums : Matrix()},
             {upcoming.start + runs.begin * upcoming.stride, upcoming.length, runs.size(),
              upcoming.stride},
             {point + 1 < points_ ? left.at(point + 1, 0, inputs.begin)
                                  : left.at(0, 0, inputs.end % filter_.inputs),
              tiles_ * kPanel});
  }
}

bool StreamingWinograd::run(const Correlation::Operands& operands, std::byte* scratch) const {
  const int64_t inputs = sizes_.filter.inputs, outputs = sizes_.filter.outputs;
  if (areWhole(machine_.isa, operands.input, sizes_.input.pixels() * inputs)) return false;
  const Points left = Points::inPanels(reinterpret_cast<float*>(scratch), tiles_, inputs);
  std::atomic<bool> suits = true;
  std::array<OutputMask, kMostBlockTiles> blanks;
  together({0, tiles_}, [&](Span tiles) {
    if (!transformInput(operands.input, tiles, 0, left, blanks.data())) suits = false;
  });
  if (!suits) return false;
  FilterTransform transform(machine_.isa, filter_, tile_, operands.filter);
  parallelForStealing(machine_, teamSize_, panelsOf(outputs), [&](int thread, int64_t panel) {
    float* own = left.data + floatsOf(tiles_, inputs) + thread * ownFloats();
    const Points weights = Points::inPanels(own, kPanel, kPanel),
                 products = Points::inPanels(own + floatsOf(kPanel, kPanel), tiles_, kPanel);
    FilterBlock block(machine_.isa, filter_);
    for (int64_t number = 0, deep = panelsOf(inputs); number < deep; ++number) {
      const Span some = columnsOf(number, inputs);
      for (int64_t at = some.begin; at < some.end; at += FilterBlock::kMostInputs) {
        block.select(columnsOf(panel, outputs), {at, at + FilterBlock::kMostInputs});
        transform.apply(block, weights.from(at - some.begin, 0));
      }
      multiplySquare(left, weights, some, block.outputs().size(), products,
                     memoryOf(operands.filter, panel * deep + number + 1));
    }
    if (!transformOutput(products, {0, tiles_}, 0, columnsOf(panel, outputs), blanks.data(),
                         operands))
      suits = false;
  });
  return suits && transform.suits();
}

}  // namespace lazuli::runtime
