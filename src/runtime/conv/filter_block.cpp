#include "runtime/conv/filter_block.h"

#include <algorithm>
#include <memory>

#include "runtime/platform/memory.h"
#include "runtime/platform/transpose.h"

namespace lazuli::runtime {
namespace {

/// A square may have more rows than there are taps.
constexpr int64_t kSpareRows = kLanes<Floats16>;

/// The rows of `to` must be contiguous for this to be fast.
void copyMatrix(InstructionSet isa, const Matrix& source, const Matrix& target, int64_t rows,
                int64_t columns) {
  vectorized(isa, [=]<typename V>() {
    const Matrix from = source, to = target;  // no store can change a local copy
    const int64_t wholeColumns = to.across == 1 ? columns / kLanes<V> * kLanes<V> : 0;
    int64_t doneRows = 0;
    if (from.across == 1) {
      for (; doneRows < rows; ++doneRows)
        for (int64_t x = 0; x < wholeColumns; x += kLanes<V>)
          store(&to.at(doneRows, x), load<V>(&from.at(doneRows, x)));
    } else if (from.down == 1) {
      doneRows = rows / kLanes<V> * kLanes<V>;
      for (int64_t x = 0; x < wholeColumns; x += kLanes<V>)
        for (int64_t y = 0; y < doneRows; y += kLanes<V>)
          transposeSquare<V>(&from.at(y, x), from.across, &to.at(y, x), to.down);
    }
    for (int64_t y = wholeColumns < columns ? 0 : doneRows; y < rows; ++y)
      for (int64_t x = y < doneRows ? wholeColumns : 0; x < columns; ++x)
        to.at(y, x) = from.at(y, x);
  });
}

}  // namespace

FilterBlock::FilterBlock(InstructionSet isa, const PlainFilter& filter)
    : isa_(isa),
      filter_(filter),
      firstOffset_(std::ranges::min(filter.tapOffsets)),
      areTapsNeighbours_(std::ranges::max(filter.tapOffsets) - firstOffset_ == filter.taps() - 1),
      storage_((std::min(kMostInputs, filter.inputs) * filter.taps() + kSpareRows + 1) * kPanel) {
  for (int64_t tap = 0; tap < filter.taps(); ++tap)
    places_.push_back(areTapsNeighbours_ ? filter.tapOffsets[tap] - firstOffset_ : tap);
  void* start = storage_.data();
  size_t room = storage_.size() * sizeof(float);
  data_ = static_cast<float*>(std::align(kAlignment, room - kAlignment, start, room));
}

void FilterBlock::select(Span outputs, Span inputs) {
  if (outputs.size() < outputs_.size()) std::ranges::fill(storage_, 0.0F);
  outputs_ = outputs, inputs_ = inputs;
}

void FilterBlock::forEachPiece(float* plain, const auto& visit) const {
  const int64_t taps = filter_.taps(), across = filter_.outputStride, down = filter_.inputStride;
  plain += outputs_.begin * across + inputs_.begin * down;
  if (areTapsNeighbours_ && down == taps)
    return visit({plain + firstOffset_, 1, across}, {data_, kPanel, 1}, inputs_.size() * taps);
  for (int64_t number = 0; number < taps; ++number)
    visit({plain + filter_.tapOffsets[number], down, across}, tap(number), inputs_.size());
}

void FilterBlock::read(const float* given) {
  auto* plain = const_cast<float*>(given);
  const int64_t taps = filter_.taps();
  if (!areTapsNeighbours_ || filter_.outputStride != taps || taps == 1)
    return forEachPiece(plain, [&](const Matrix& from, const Matrix& to, int64_t rows) {
      copyMatrix(isa_, from, to, rows, outputs_.size());
    });
  // The filter of a gradient for the input. A square reads on into the next output's taps, and the
  // next input writes over those.
  const int64_t lanes = floatLanes(isa_), whole = divideCeil(taps, lanes) * lanes;
  for (int64_t input = inputs_.begin; input < inputs_.end; ++input) {
    const int64_t following = (filter_.inputs - 1 - input) * filter_.inputStride +
                              (filter_.outputs - outputs_.end) * taps;
    copyMatrix(
        isa_, {plain + firstOffset_ + input * filter_.inputStride + outputs_.begin * taps, 1, taps},
        {data_ + (input - inputs_.begin) * taps * kPanel, kPanel, 1},
        following >= whole - taps ? whole : taps, outputs_.size());
  }
}

void FilterBlock::write(float* plain) const {
  forEachPiece(plain, [&](const Matrix& to, const Matrix& from, int64_t rows) {
    if (to.across == 1) return copyMatrix(isa_, from, to, rows, outputs_.size());
    copyMatrix(isa_, {from.data, 1, from.down}, {to.data, to.across, to.down}, outputs_.size(),
               rows);
  });
}

void FilterBlock::storeTap(int64_t number, float* panel) const {
  copyMatrix(isa_, tap(number), {panel, kPanel, 1}, inputs_.size(), kPanel);
}

void FilterBlock::loadTap(int64_t number, const float* panel) {
  copyMatrix(isa_, {const_cast<float*>(panel), kPanel, 1}, tap(number), inputs_.size(), kPanel);
}

}  // namespace lazuli::runtime
