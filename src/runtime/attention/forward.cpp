// Attention with a running softmax. A few panels of queries go through the keys block by block.
// When a block raises a query's peak, what that query has summed so far is scaled down to match.

#include <tuple>

#include "runtime/attention/bound_attention.h"
#include "runtime/attention/few_queries.h"
#include "runtime/gemm/prefetcher.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

/// What a panel of queries has gathered from the keys so far.
struct RunningPanel {
  QueryPanel queries;
  alignas(kAlignment) std::array<float, kPanel> peaks, totals;
  float *packedQueries, *sums;
};

/// An item is some panels of one group of heads, and every `keyParts_`th block of keys.
class AttentionForward : BoundAttention {
 public:
  AttentionForward(const Attention& step, Binder& binder)
      : BoundAttention(step.inputs, binder),
        result_(step.result, binder),
        sharingHeads_(sharingHeads()),
        groups_(query.size() / sharingHeads_),
        columns_(sharingHeads_ * query.rows) {
    const int64_t work = groups_ * std::max<int64_t>(columns_, machine.lanes()) * key.rows *
                         (key.columns + value.columns) / 4;
    cutFinelyFor(threadsFor(machine, machine.threads, work));
    const int64_t panels = panelCount();
    blocks_ = blockCount();
    threads_ = threadsFor(machine, groups_ * panels * blocks_, work);
    auto keepsAllBusy = [&](int64_t items) {
      return threads_ == 1 || balancesWell(machine, items);
    };
    while (panelsInItem_ > 1 && (panelsInItem_ > panels || !keepsAllBusy(tiles()))) --panelsInItem_;
    while (keyParts_ < blocks_ && !keepsAllBusy(tiles() * keyParts_)) ++keyParts_;

    binder.useThreads(threads_, busyShare(tiles() * keyParts_, threads_));

    ScratchCutter own, gathered;
    takeBuffers(own);
    takePanels(gathered);
    ownBytes_ = own.bytes(), gatheredBytes_ = gathered.bytes();
    binder.needScratch(threads_ * ownBytes_ +
                       (keyParts_ > 1 ? tiles() * keyParts_ : threads_) * gatheredBytes_);
    binder.cost = cost(1, 1);
    if (keyParts_ > 1) binder.cost.detail += std::format(", keys in {} parts", keyParts_);
  }

  void operator()(const Frame& frame) const {
    auto buffersOf = [&](int thread) {
      ScratchCutter cutter(frame.scratch + thread * ownBytes_);
      return takeBuffers(cutter);
    };
    auto gatheredAt = [&](int64_t place) {
      return frame.scratch + threads_ * ownBytes_ + place * gatheredBytes_;
    };
    parallelForStealing(machine, threads_, tiles() * keyParts_, [&](int thread, int64_t item) {
      const Buffers buffers = buffersOf(thread);
      fetchFirstKeys(frame, item);
      std::span panels =
          begin(frame, item / keyParts_, buffers, gatheredAt(keyParts_ > 1 ? item : thread));
      gather(frame, panels, item % keyParts_, buffers);
      if (keyParts_ > 1) return;
      for (RunningPanel& panel : panels) finish(frame, panel, buffers);
    });
    if (keyParts_ == 1) return;
    auto panelOfItem = [&](int64_t item) {
      return reinterpret_cast<RunningPanel*>(gatheredAt(item));
    };
    const int threads = std::min(
        threads_, threadsFor(machine, tiles(), groups_ * columns_ * value.columns * keyParts_));
    parallelFor(machine, threads, tiles(), [&](int thread, int64_t first, int64_t end) {
      for (int64_t tile = first; tile < end; ++tile) {
        RunningPanel& whole = *panelOfItem(tile * keyParts_);
        for (int64_t part = 1; part < keyParts_; ++part)
          merge(whole, *panelOfItem(tile * keyParts_ + part));
        finish(frame, whole, buffersOf(thread));
      }
    });
  }

 private:
  struct Buffers {
    Matrix staging, keys, values;
    float* scores;
  };

  int64_t panelCount() const { return divideCeil(columns_, width_); }
  int64_t blockCount() const { return divideCeil(key.rows, keysInBlock); }

  /// Narrower panels and shorter blocks are slower, but keep more threads busy.
  void cutFinelyFor(int threads) {
    auto share = [&] { return busyShare(groups_ * panelCount() * blockCount(), threads); };
    double best = 0;
    std::pair<int64_t, int64_t> chosen;
    for (auto [narrower, shorter] : {std::pair(1, 1), {2, 1}, {4, 1}, {2, 2}, {4, 2}, {4, 3}}) {
      width_ = kPanel / narrower, keysInBlock = kKeysInBlock / shorter;
      if (share() > best) best = share(), chosen = {width_, keysInBlock};
      if (best >= kBusyEnough || groups_ * panelCount() * blockCount() >= 4 * threads) break;
    }
    std::tie(width_, keysInBlock) = chosen;
  }

  int64_t tilesInGroup() const { return divideCeil(panelCount(), panelsInItem_); }
  int64_t tiles() const { return groups_ * tilesInGroup(); }

  Buffers takeBuffers(ScratchCutter& cutter) const {
    return {cutter.takeRows(kPanel, stagingColumns()), cutter.takeRows(kKeysInBlock, key.columns),
            cutter.takeRows(kKeysInBlock, value.columns), cutter.take(kKeysInBlock * kPanel)};
  }

  RunningPanel* takePanels(ScratchCutter& cutter) const {
    auto* panels = cutter.take<RunningPanel>(panelsInItem_);
    for (int64_t i = 0; i < panelsInItem_; ++i) {
      float *packed = cutter.take(query.columns * kPanel),
            *sums = cutter.take(value.columns * kPanel);
      if (panels) panels[i].packedQueries = packed, panels[i].sums = sums;
    }
    return panels;
  }

  /// They arrive while the queries are packed.
  void fetchFirstKeys(const Frame& frame, int64_t item) const {
    const int64_t first = item % keyParts_ * keysInBlock;
    fetchNow(key.source(item / keyParts_ / tilesInGroup() * sharingHeads_, frame)
                 .memoryOf({first, std::min(first + keysInBlock, key.rows)}, {0, key.columns}));
  }

  std::span<RunningPanel> begin(const Frame& frame, int64_t tile, const Buffers& buffers,
                                std::byte* memory) const {
    ScratchCutter cutter(memory);
    Span numbers = Span{0, panelCount()}.share(tile % tilesInGroup(), tilesInGroup());
    std::span panels(takePanels(cutter), numbers.size());
    for (int64_t number = numbers.begin; RunningPanel& panel : panels) {
      panel.queries = panelOf(frame, tile / tilesInGroup() * sharingHeads_, sharingHeads_,
                              {number * width_, std::min((number + 1) * width_, columns_)});
      ++number;
      pack(frame, panel.queries, query, scale, buffers.staging, panel.packedQueries);
      panel.peaks.fill(kHidden);
      panel.totals.fill(0);
      std::fill_n(panel.sums, value.columns * kPanel, 0.0F);
    }
    return panels;
  }

  void gather(const Frame& frame, std::span<RunningPanel> panels, int64_t firstBlock,
              const Buffers& buffers) const {
    const int64_t head = panels[0].queries.heads[0];
    const SourceMatrix allKeys = key.source(head, frame), allValues = value.source(head, frame);
    const std::optional<Dropout> dropout = dropoutIn(frame);
    // Values are read by columns. Many queries do that often enough to pay for a better stride.
    const bool copiesValues = isHalf(value.dtype) || columns_ > kPanel / 2;
    for (int64_t block = firstBlock; block < blocks_; block += keyParts_) {
      const Span whole = keysOf(block, panels.back().queries),
                 next = keysOf(block + keyParts_, panels.back().queries);
      SourceMatrix keyRows = allKeys.from(whole.begin, 0),
                   valueRows = allValues.from(whole.begin, 0);
      auto copy = [&](SourceMatrix& rows, int64_t columns, const Matrix& to) {
        copyRows(machine.isa, rows, whole.size(), columns, to);
        rows = to;
      };
      bool isFirst = true;
      for (RunningPanel& panel : panels) {
        const Span keys = keysOf(block, panel.queries);
        const Seen seen = applyMask(panel.queries, keys, buffers.staging, buffers.scores);
        if (seen == Seen::None) continue;
        if (isFirst && isHalf(key.dtype)) copy(keyRows, key.columns, buffers.keys);
        score(panel.queries, panel.packedQueries, keys, keyRows, seen, buffers.scores,
              isFirst ? allValues.memoryOf(whole, {0, value.columns}) : PrefetchRange());
        weigh(panel, keys, dropout, buffers.scores);
        if (isFirst && copiesValues) copy(valueRows, value.columns, buffers.values);
        const PrefetchRange nextMask = &panel == &panels.back()
                                           ? maskMemory(panels[0].queries, next)
                                           : maskMemory((&panel)[1].queries, whole);
        multiplyPanel(
            valueRows.transposed(), value.columns, keys.size(), buffers.scores, panel.queries.width,
            {panel.sums, kPanel, 1}, /*accumulates=*/true,
            nextMask.start || !isFirst ? nextMask : allKeys.memoryOf(next, {0, key.columns}));
        isFirst = false;
      }
    }
  }

  /// Turns a block of scores into weights, relative to the new peaks.
  void weigh(RunningPanel& panel, Span keys, const std::optional<Dropout>& dropout,
             float* scores) const {
    vectorized(machine.isa, [&, rows = keys.size(), sumRows = value.columns]<typename V>() {
      for (int64_t column = 0; column < panel.queries.width; column += kLanes<V>) {
        float *weights = scores + column, *sums = panel.sums + column;
        const V before = load<V>(&panel.peaks[column]), peak = peakOf(before, weights, rows),
                base = finitePeak(peak), correction = expOfNegative(before - base);
        V total = {};
        for (int64_t row = 0; row < rows; ++row) {
          V weight = expOfNegative(load<V>(weights + row * kPanel) - base);
          store(weights + row * kPanel, weight);
          total += weight;
        }
        store(&panel.peaks[column], peak);
        store(&panel.totals[column], load<V>(&panel.totals[column]) * correction + total);
        for (int64_t row = 0; row < sumRows; ++row)
          store(sums + row * kPanel, load<V>(sums + row * kPanel) * correction);
        if (!dropout) continue;
        const Dropout drop = *dropout;
        const auto first = panel.queries.firstElementsAt<V>(column) + uint32_t(keys.begin);
        for (int64_t row = 0; row < rows; ++row) {
          V factor = drop.factorFor<V>(first + uint32_t(row));
          store(weights + row * kPanel, load<V>(weights + row * kPanel) * factor);
        }
      }
    });
  }

  void merge(RunningPanel& whole, const RunningPanel& part) const {
    vectorized(machine.isa, [&]<typename V>() {
      for (int64_t column = 0; column < whole.queries.width; column += kLanes<V>) {
        const V ours = load<V>(&whole.peaks[column]), theirs = load<V>(&part.peaks[column]),
                peak = greater(ours, theirs), forOurs = expOfNegative(ours - finitePeak(peak)),
                forTheirs = expOfNegative(theirs - finitePeak(peak));
        auto add = [&](float* to, const float* from) {
          store(to + column, load<V>(to + column) * forOurs + load<V>(from + column) * forTheirs);
        };
        store(&whole.peaks[column], peak);
        add(whole.totals.data(), part.totals.data());
        for (int64_t row = 0; row < value.columns; ++row)
          add(whole.sums + row * kPanel, part.sums + row * kPanel);
      }
    });
  }

  void finish(const Frame& frame, RunningPanel& panel, const Buffers& buffers) const {
    for (float& total : std::span(panel.totals).first(panel.queries.size))
      total = inverseOfTotal(total);
    unpack(frame, panel.queries, panel.sums, panel.totals.data(), buffers.staging, result_);
  }

  MatrixBatch result_;
  int64_t sharingHeads_, groups_, columns_, blocks_;
  int64_t width_ = kPanel;  ///< The most queries of a panel.
  /// Several panels share the cost of fetching a block. If the keys are cut, there is only one.
  int64_t panelsInItem_ = 6, keyParts_ = 1;
  int threads_;
  size_t ownBytes_, gatheredBytes_;
};

}  // namespace

Task bindStep(const Attention& step, Binder& binder) {
  if (Task task = bindFewQueries(step, binder)) return task;
  return AttentionForward(step, binder);
}

}  // namespace lazuli::runtime
