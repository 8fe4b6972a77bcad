// The gradients of attention. Forward saves nothing, so each panel of queries makes its weights
// again, for all keys at once. That takes memory in proportion to the keys alone.

#include "runtime/attention/bound_attention.h"
#include "runtime/gemm/blocked_gemm.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

/// An item is one head, and every `parts_`th panel of its queries.
class AttentionBackward : BoundAttention {
 public:
  AttentionBackward(const AttentionGradient& step, Binder& binder)
      : BoundAttention(step.inputs, binder),
        grad_(step.grad, binder),
        forQuery_(step.forQuery, binder),
        forKey_(step.forKey, binder),
        forValue_(step.forValue, binder),
        blocks_(divideCeil(key.rows, kKeysInBlock)) {
    const int64_t heads = query.size(), panels = panelsOf(query.rows);
    binder.cost = cost(3, 2);
    threads_ = threadsFor(machine, heads * panels, binder.cost.operations / 8);
    while (threads_ > 1 && parts_ < panels && !balancesWell(machine, heads * parts_)) ++parts_;
    binder.useThreads(threads_, busyShare(heads * parts_, threads_));
    ScratchCutter own, partial;
    takeBuffers(own);
    takeSums(partial);
    ownBytes_ = own.bytes(), partialBytes_ = partial.bytes();
    binder.needScratch(threads_ * ownBytes_ + heads * (parts_ - 1) * partialBytes_);
  }

  void operator()(const Frame& frame) const {
    parallelForStealing(machine, threads_, query.size() * parts_, [&](int thread, int64_t item) {
      ScratchCutter cutter(frame.scratch + thread * ownBytes_);
      runItem(frame, item / parts_, item % parts_, takeBuffers(cutter));
    });
    if (parts_ == 1) return;
    parallelFor(machine, threads_, query.size() * key.rows, [&](int, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) addParts(frame, i / key.rows, i % key.rows);
    });
  }

 private:
  struct KeySums {
    Matrix forKey, forValue;
  };
  /// The rows of a panel's queries, or of their gradients, packed both ways.
  struct PackedRows {
    float *transposed, *plain;
  };
  struct Buffers {
    Matrix staging, keys, values;
    PackedRows queries, grads;
    float *forQueries, *weights, *forWeights;
    bool* isSeen;  // by block
  };
  /// For each query. The weights are not yet divided by their total.
  struct ColumnSums {
    std::array<float, kPanel> peaks, totals, weightedGrads;
  };

  Buffers takeBuffers(ScratchCutter& cutter) const {
    auto takePacked = [&](int64_t columns) {
      return PackedRows{cutter.take(columns * kPanel), cutter.take(packedFloats(kPanel, columns))};
    };
    return {cutter.takeRows(kPanel, stagingColumns()),
            cutter.takeRows(key.rows, key.columns),
            cutter.takeRows(key.rows, value.columns),
            takePacked(query.columns),
            takePacked(value.columns),
            cutter.take(query.columns * kPanel),
            cutter.take(key.rows * kPanel),
            cutter.take(key.rows * kPanel),
            cutter.take<bool>(blocks_)};
  }

  KeySums takeSums(ScratchCutter& cutter) const {
    return {cutter.takeRows(key.rows, key.columns), cutter.takeRows(key.rows, value.columns)};
  }

  KeySums sumsOf(const Frame& frame, int64_t head, int64_t part) const {
    if (part == 0) return {forKey_.matrix(head, frame), forValue_.matrix(head, frame)};
    ScratchCutter cutter(frame.scratch + threads_ * ownBytes_ +
                         (head * (parts_ - 1) + part - 1) * partialBytes_);
    return takeSums(cutter);
  }

  void addParts(const Frame& frame, int64_t head, int64_t row) const {
    auto add = [&](const Matrix& to, const Matrix& from, int64_t columns) {
      float* sums = &to.at(row, 0);
      std::transform(sums, sums + columns, &from.at(row, 0), sums, std::plus());
    };
    const KeySums whole = sumsOf(frame, head, 0);
    for (int64_t part = 1; part < parts_; ++part) {
      const KeySums more = sumsOf(frame, head, part);
      add(whole.forKey, more.forKey, key.columns);
      add(whole.forValue, more.forValue, value.columns);
    }
  }

  void runItem(const Frame& frame, int64_t head, int64_t part, const Buffers& buffers) const {
    const KeySums sums = sumsOf(frame, head, part);
    for (int64_t row = 0; row < key.rows; ++row) {
      std::fill_n(&sums.forKey.at(row, 0), key.columns, 0.0F);
      std::fill_n(&sums.forValue.at(row, 0), value.columns, 0.0F);
    }
    copyRows(machine.isa, key.source(head, frame), key.rows, key.columns, buffers.keys);
    copyRows(machine.isa, value.source(head, frame), key.rows, value.columns, buffers.values);
    std::array<float, kPanel> scales;
    scales.fill(scale);
    for (int64_t number = part; number < panelsOf(query.rows); number += parts_) {
      const QueryPanel panel = panelOf(frame, head, 1, columnsOf(number, query.rows));
      packBothWays(frame, panel, query, scale, buffers.staging, buffers.queries);
      packBothWays(frame, panel, grad_, 1, buffers.staging, buffers.grads);
      runPanel(panel, dropoutIn(frame), sums, buffers);
      unpack(frame, panel, buffers.forQueries, scales.data(), buffers.staging, forQuery_);
    }
  }

  void packBothWays(const Frame& frame, const QueryPanel& panel, const MatrixBatch& all,
                    float factor, const Matrix& staging, const PackedRows& packed) const {
    pack(frame, panel, all, factor, staging, packed.transposed);
    for (int64_t at = 0; at < all.columns; at += kPanel)
      packPanel(machine.isa, staging.from(0, at), panel.size, std::min(kPanel, all.columns - at),
                packed.plain + at * kPanel);
  }

  void runPanel(const QueryPanel& panel, const std::optional<Dropout>& dropout, const KeySums& sums,
                const Buffers& buffers) const {
    auto forEachSeenBlock = [&](const auto& visit) {
      for (int64_t block = 0; block < blocks_; ++block)
        if (Span keys = keysOf(block, panel); buffers.isSeen[block])
          visit(keys, buffers.weights + keys.begin * kPanel,
                buffers.forWeights + keys.begin * kPanel);
    };
    ColumnSums columnSums{};
    columnSums.peaks.fill(kHidden);
    for (int64_t block = 0; block < blocks_; ++block)
      buffers.isSeen[block] = findPeaks(panel, keysOf(block, panel), buffers, columnSums);
    forEachSeenBlock([&](Span keys, float* weights, float* forWeights) {
      multiplyPanel(buffers.values.from(keys.begin, 0), keys.size(), value.columns,
                    buffers.grads.transposed, panel.width, {forWeights, kPanel, 1},
                    /*accumulates=*/false);
      weigh(panel, keys, dropout, weights, forWeights, columnSums);
    });
    std::fill_n(buffers.forQueries, query.columns * kPanel, 0.0F);
    forEachSeenBlock([&](Span keys, float* weights, float* forScores) {
      differentiate(panel, keys.size(), dropout ? dropout->factor : 1, columnSums, weights,
                    forScores);
      auto addToKeys = [&](const float* left, const float* right, int64_t columns,
                           const Matrix& to) {
        for (int64_t at = 0; at < columns; at += kPanel)
          multiplyPanel({left, kPanel, 1}, keys.size(), panel.size, right + at * kPanel,
                        std::min(kPanel, columns - at), to.from(keys.begin, at),
                        /*accumulates=*/true);
      };
      addToKeys(weights, buffers.grads.plain, value.columns, sums.forValue);
      addToKeys(forScores, buffers.queries.plain, key.columns, sums.forKey);
      multiplyPanel(SourceMatrix(buffers.keys.from(keys.begin, 0)).transposed(), key.columns,
                    keys.size(), forScores, panel.width, {buffers.forQueries, kPanel, 1},
                    /*accumulates=*/true);
    });
  }

  /// Leaves the block's scores in place of its weights. False if no query sees it.
  bool findPeaks(const QueryPanel& panel, Span keys, const Buffers& buffers,
                 ColumnSums& columnSums) const {
    float* scores = buffers.weights + keys.begin * kPanel;
    const Seen seen = applyMask(panel, keys, buffers.staging, scores);
    if (seen == Seen::None) return false;
    score(panel, buffers.queries.transposed, keys, buffers.keys.from(keys.begin, 0), seen, scores);
    vectorized(machine.isa, [&]<typename V>() {
      for (int64_t column = 0; column < panel.width; column += kLanes<V>) {
        float* peak = &columnSums.peaks[column];
        store(peak, peakOf(load<V>(peak), scores + column, keys.size()));
      }
    });
    return true;
  }

  /// A weight that dropout drops is marked by its sign.
  void weigh(const QueryPanel& panel, Span keys, const std::optional<Dropout>& dropout,
             float* weights, float* forWeights, ColumnSums& columnSums) const {
    vectorized(machine.isa, [&, weights, forWeights, keys, drop = dropout]<typename V>() {
      for (int64_t column = 0; column < panel.width; column += kLanes<V>) {
        const V base = finitePeak(load<V>(&columnSums.peaks[column]));
        const auto first = panel.firstElementsAt<V>(column) + uint32_t(keys.begin);
        V total = {}, weightedGrad = {};
        for (int64_t row = 0, at = column; row < keys.size(); ++row, at += kPanel) {
          V weight = expOfNegative(load<V>(weights + at) - base), grad = load<V>(forWeights + at),
            marked = weight;
          if (drop) {
            const V factor = drop->factorFor<V>(first + uint32_t(row));
            marked = whereEqual(factor, V(), -weight, weight);
            store(forWeights + at, grad *= factor);
          }
          store(weights + at, marked);
          total += weight;
          weightedGrad += weight * grad;
        }
        auto add = [&](auto& to, V more) { store(&to[column], load<V>(&to[column]) + more); };
        add(columnSums.totals, total);
        add(columnSums.weightedGrads, weightedGrad);
      }
    });
  }

  /// Gives the weights as forward applied them, and turns their gradient into that of the scores.
  void differentiate(const QueryPanel& panel, int64_t rows, float keptFactor,
                     const ColumnSums& columnSums, float* weights, float* grads) const {
    vectorized(machine.isa, [&, rows, keptFactor, weights, grads]<typename V>() {
      for (int64_t column = 0; column < panel.width; column += kLanes<V>) {
        const V inverse = inverseOfTotal(load<V>(&columnSums.totals[column])),
                mean = load<V>(&columnSums.weightedGrads[column]) * inverse;
        for (int64_t at = column; at < rows * kPanel; at += kPanel) {
          V marked = load<V>(weights + at) * inverse;
          store(grads + at, whereLess(marked, V(), -marked, marked) * (load<V>(grads + at) - mean));
          store(weights + at, whereLess(marked, V(), V(), marked * keptFactor));
        }
      }
    });
  }

  MatrixBatch grad_, forQuery_, forKey_, forValue_;
  int64_t blocks_, parts_ = 1;
  int threads_;
  size_t ownBytes_, partialBytes_;
};

}  // namespace

Task bindStep(const AttentionGradient& step, Binder& binder) {
  return AttentionBackward(step, binder);
}

}  // namespace lazuli::runtime
