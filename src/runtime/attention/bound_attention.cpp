#include "runtime/attention/bound_attention.h"

#include <cstring>

#include "runtime/platform/half.h"

namespace lazuli::runtime {
namespace {

bool hidesAll(const SourceMatrix& added, int64_t rows, int64_t columns) {
  for (int64_t row = rows; row-- > 0;)
    if (std::ranges::any_of(std::span(added.address<float>(row), columns),
                            [](float each) { return each != kHidden; }))
      return false;
  return true;
}

}  // namespace

BoundAttention::BoundAttention(const AttentionInputs& inputs, Binder& binder)
    : machine(binder.machine),
      query(inputs.query, binder),
      key(inputs.key, binder),
      value(inputs.value, binder),
      scale(float(inputs.scale)),
      seed_(binder.address(inputs.seed)),
      dropout_(inputs.dropout),
      causal_(inputs.causal) {
  if (inputs.mask) mask_.emplace(*inputs.mask, binder);
}

StepCost BoundAttention::cost(int ofQueryWidth, int ofValueWidth) const {
  int64_t diagonal = std::min(query.rows, key.rows), scores = query.rows * key.rows;
  if (causal_) scores = query.rows * diagonal - diagonal * (diagonal - 1) / 2;
  return {
      std::format("{} of {}x{}x{}", query.size(), query.rows, query.columns, key.rows),
      2 * query.size() * scores * (ofQueryWidth * query.columns + ofValueWidth * value.columns)};
}

QueryPanel BoundAttention::panelOf(const Frame& frame, int64_t firstHead, int64_t heads,
                                   Span columns) const {
  QueryPanel panel{columns.size(), divideCeil(columns.size(), machine.lanes()) * machine.lanes(),
                   heads};
  const int64_t maskRowBytes = mask_ ? mask_->down * byteWidth(mask_->dtype) : 0;
  for (int64_t first = 0; first < std::min(heads, panel.size); ++first) {
    const int64_t head = firstHead + (columns.begin + first) % heads;
    const std::byte* mask = mask_ ? mask_->at(head, frame) : nullptr;
    for (int64_t i = first, position = (columns.begin + first) / heads; i < panel.size;
         i += heads, ++position) {
      panel.heads[i] = head;
      panel.positions[i] = uint32_t(position);
      panel.firstElements[i] = uint32_t((head * query.rows + position) * key.rows);
      panel.maskRows[i] = mask + position * maskRowBytes;
    }
  }
  return panel;
}

void BoundAttention::stage(const Frame& frame, const QueryPanel& panel, const MatrixBatch& all,
                           float factor, const Matrix& staging) const {
  for (int64_t i = 0; i < std::min(panel.headCount, panel.size); ++i)
    copyRows(machine.isa, all.source(panel.heads[i], frame).from(panel.positions[i], 0),
             panel.queriesFrom(i), all.columns, panel.rowsFrom(i, staging), factor);
}

void BoundAttention::pack(const Frame& frame, const QueryPanel& panel, const MatrixBatch& all,
                          float factor, const Matrix& staging, float* packed) const {
  stage(frame, panel, all, factor, staging);
  packPanel(machine.isa, SourceMatrix(staging).transposed(), all.columns, panel.size, packed);
}

void BoundAttention::unpack(const Frame& frame, const QueryPanel& panel, const float* packed,
                            const float* factors, const Matrix& staging,
                            const MatrixBatch& all) const {
  for (int64_t at = 0; at < all.columns; at += kPanel)
    packPanel(machine.isa, {packed + at * kPanel, 1, kPanel}, panel.width,
              std::min(kPanel, all.columns - at), staging.data + at, staging.down);
  vectorized(machine.isa, [&, columns = all.columns]<typename V>() {
    for (int64_t first = 0; first < std::min(panel.headCount, panel.size); ++first) {
      const Matrix head = all.matrix(panel.heads[first], frame);
      for (int64_t i = first; i < panel.size; i += panel.headCount) {
        const float *from = &staging.at(i, 0), factor = factors[i];
        float* to = &head.at(panel.positions[i], 0);
        int64_t at = 0;
        for (; at + kLanes<V> <= columns; at += kLanes<V>)
          store(to + at, load<V>(from + at) * factor);
        for (; at < columns; ++at) to[at] = from[at] * factor;
      }
    }
  });
}

Span BoundAttention::keysOf(int64_t block, const QueryPanel& panel) const {
  int64_t end =
      causal_ ? std::min<int64_t>(key.rows, panel.positions[panel.size - 1] + 1) : key.rows;
  return {std::min(end, block * keysInBlock), std::min(end, (block + 1) * keysInBlock)};
}

BoundAttention::Seen BoundAttention::seenThroughFlags(const QueryPanel& panel, Span keys) const {
  static constexpr std::array<std::byte, kKeysInBlock> kNone{};
  bool seesAll = true, seesNone = true;
  for (int64_t i = 0; i < panel.size && (seesAll || seesNone); ++i) {
    const std::byte* flags = panel.maskRows[i] + keys.begin;
    seesAll = seesAll && !std::memchr(flags, 0, keys.size());
    seesNone = seesNone && std::memcmp(flags, kNone.data(), keys.size()) == 0;
  }
  return seesAll ? Seen::All : seesNone ? Seen::None : Seen::Some;
}

void BoundAttention::stageMaskRow(const std::byte* row, Span keys, const Matrix& to) const {
  const int64_t step = mask_->across;
  if (mask_->dtype != DType::Bool)
    return copyRows(machine.isa, SourceMatrix(row, 0, step, mask_->dtype).from(0, keys.begin), 1,
                    keys.size(), to);
  const auto* flags = reinterpret_cast<const uint8_t*>(row) + keys.begin * step;
  vectorized(machine.isa, [=, added = to.data, count = keys.size()]<typename V>() {
    int64_t at = 0;
    for (; step == 1 && at + kLanes<V> <= count; at += kLanes<V>) {
      WordsLike<V> words;
      widen(flags + at, words);
      store(added + at, whereEqual(words, WordsLike<V>(), V() + kHidden, V()));
    }
    for (; at < count; ++at) added[at] = flags[at * step] ? 0 : kHidden;
  });
}

BoundAttention::Seen BoundAttention::stageMask(const QueryPanel& panel, Span keys,
                                               const Matrix& staging) const {
  if (keys.size() == 0) return Seen::None;
  if (!mask_) return Seen::All;
  if (mask_->dtype == DType::Bool && mask_->across == 1)
    if (Seen seen = seenThroughFlags(panel, keys); seen != Seen::Some) return seen;
  for (int64_t i = 0; i < panel.size; ++i)
    stageMaskRow(panel.maskRows[i], keys, staging.from(i, 0));
  return hidesAll(staging, panel.size, keys.size()) ? Seen::None : Seen::Some;
}

bool BoundAttention::addsPlainRows(const QueryPanel& panel) const {
  return mask_ && mask_->dtype == DType::Float32 && mask_->across == 1 && panel.headCount == 1;
}

SourceMatrix BoundAttention::maskOf(const QueryPanel& panel) const {
  return {panel.maskRows[0], mask_->down, 1};
}

PrefetchRange BoundAttention::maskMemory(const QueryPanel& panel, Span keys) const {
  return addsPlainRows(panel) && mask_->down ? maskOf(panel).memoryOf({0, panel.size}, keys)
                                             : PrefetchRange();
}

BoundAttention::Seen BoundAttention::applyMask(const QueryPanel& panel, Span keys,
                                               const Matrix& staging, float* scores) const {
  if (keys.size() && addsPlainRows(panel)) {
    const SourceMatrix rows = maskOf(panel).from(0, keys.begin);
    if (hidesAll(rows, panel.size, keys.size())) return Seen::None;
    packPanel(machine.isa, rows.transposed(), keys.size(), panel.size, scores);
    return Seen::Some;
  }
  const Seen seen = stageMask(panel, keys, staging);
  if (seen == Seen::Some)
    packPanel(machine.isa, SourceMatrix(staging).transposed(), keys.size(), panel.size, scores);
  return seen;
}

void BoundAttention::score(const QueryPanel& panel, const float* packedQueries, Span keys,
                           const SourceMatrix& rows, Seen seen, float* scores,
                           const PrefetchRange& upcoming) const {
  multiplyPanel(rows, keys.size(), key.columns, packedQueries, panel.width, {scores, kPanel, 1},
                seen == Seen::Some, upcoming);
  if (!causal_) return;
  // The positions ascend, so those that come before a key are the first columns.
  int64_t before = 0;
  for (int64_t at = std::max<int64_t>(keys.begin, panel.positions[0] + 1); at < keys.end; ++at) {
    while (panel.positions[before] < at) ++before;
    std::fill_n(scores + (at - keys.begin) * kPanel, before, kHidden);
  }
}

std::optional<Dropout> BoundAttention::dropoutIn(const Frame& frame) const {
  if (!seed_) return {};
  return Dropout{*elementsAt<uint64_t>(*seed_, frame), uint32_t(dropoutThreshold(dropout_)),
                 float(dropoutFactor(dropout_))};
}

void BoundAttention::multiplyPanel(const SourceMatrix& left, int64_t rows, int64_t depth,
                                   const float* panel, int64_t columns, const Matrix& result,
                                   bool accumulates, const PrefetchRange& upcoming) const {
  std::array<const float*, kKeysInBlock> pointers;
  for (int64_t i = 0, count = divideCeil(rows, kKeysInBlock); i < count; ++i) {
    Span some = Span{0, rows}.share(i, count);
    for (int64_t row = 0; row < some.size(); ++row)
      pointers[row] = left.address<float>(some.begin + row);
    multiply(machine.isa,
             {pointers.data(),
              1,
              depth,
              left.across,
              panel,
              some,
              {0, columns},
              result,
              accumulates ? result : Matrix()},
             i == 0 ? upcoming : PrefetchRange());
  }
}

}  // namespace lazuli::runtime
