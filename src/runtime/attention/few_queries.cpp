#include "runtime/attention/few_queries.h"

#include "runtime/attention/bound_attention.h"
#include "runtime/gemm/dot_products.h"
#include "runtime/gemm/row_sums.h"

namespace lazuli::runtime {
namespace {

constexpr int64_t kMostQueries = 12;

/// An item is one group of heads, and every `keyParts_`th block of keys.
class FewQueries : BoundAttention {
 public:
  FewQueries(const BoundAttention& inputs, const View& result, Binder& binder)
      : BoundAttention(inputs),
        result_(result, binder),
        groups_(query.size() / sharingHeads()),
        queries_(sharingHeads() * query.rows),
        blocks_(divideCeil(key.rows, kKeysInBlock)),
        threads_(binder.useThreads(threadsFor(
            machine, groups_ * blocks_, 2 * groups_ * key.rows * (key.columns + value.columns)))) {
    while (keyParts_ < blocks_ && threads_ > 1 && !balancesWell(machine, groups_ * keyParts_))
      ++keyParts_;
    ScratchCutter own, gathered;
    takeBuffers(own);
    takeGathered(gathered);
    ownBytes_ = own.bytes(), gatheredBytes_ = gathered.bytes();
    binder.needScratch(threads_ * ownBytes_ + groups_ * keyParts_ * gatheredBytes_);
    binder.cost = cost(1, 1);
    binder.cost.detail += ", by dot products";
  }

  void operator()(const Frame& frame) const {
    auto gatheredBy = [&](int64_t item) {
      ScratchCutter cutter(frame.scratch + threads_ * ownBytes_ + item * gatheredBytes_);
      return takeGathered(cutter);
    };
    parallelForStealing(machine, threads_, groups_ * keyParts_, [&](int thread, int64_t item) {
      ScratchCutter cutter(frame.scratch + thread * ownBytes_);
      gather(frame, item / keyParts_, item % keyParts_, takeBuffers(cutter), gatheredBy(item));
    });
    parallelFor(machine, threadsFor(machine, groups_, groups_ * queries_ * value.columns), groups_,
                [&](int, int64_t first, int64_t end) {
                  for (int64_t group = first; group < end; ++group) {
                    const Gathered whole = gatheredBy(group * keyParts_);
                    for (int64_t part = 1; part < keyParts_; ++part)
                      merge(whole, gatheredBy(group * keyParts_ + part));
                    finish(frame, group, whole);
                  }
                });
  }

 private:
  struct Buffers {
    Matrix queries, scores;
  };
  /// What each query has gathered from the keys so far.
  struct Gathered {
    float *peaks, *totals;
    Matrix sums;
  };

  Buffers takeBuffers(ScratchCutter& cutter) const {
    return {cutter.takeRows(queries_, query.columns), cutter.takeRows(queries_, kKeysInBlock)};
  }
  Gathered takeGathered(ScratchCutter& cutter) const {
    return {cutter.take(queries_), cutter.take(queries_), cutter.takeRows(queries_, value.columns)};
  }

  void gather(const Frame& frame, int64_t group, int64_t firstBlock, const Buffers& buffers,
              const Gathered& gathered) const {
    const int64_t head = group * sharingHeads();
    const QueryPanel panel = panelOf(frame, head, sharingHeads(), {0, queries_});
    stage(frame, panel, query, scale, buffers.queries);
    std::fill_n(gathered.peaks, queries_, kHidden);
    std::fill_n(gathered.totals, queries_, 0.0F);
    std::fill_n(gathered.sums.data, queries_ * gathered.sums.down, 0.0F);
    const SourceMatrix allKeys = key.source(head, frame), allValues = value.source(head, frame);
    for (int64_t block = firstBlock; block < blocks_; block += keyParts_) {
      const Span keys = keysOf(block, panel);
      const Seen seen = stageMask(panel, keys, buffers.scores);
      if (seen == Seen::None) continue;
      scoreByDotProducts(buffers, allKeys.from(keys.begin, 0), keys.size(), seen,
                         allValues.memoryOf(keys, {0, value.columns}));
      for (int64_t i = 0; i < queries_; ++i) {
        const int64_t visible =
            isCausal() ? std::clamp<int64_t>(panel.positions[i] + 1 - keys.begin, 0, keys.size())
                       : keys.size();
        float* scores = &buffers.scores.at(i, 0);
        std::fill(scores + visible, scores + kKeysInBlock, kHidden);
        weigh(gathered, i, keys.size(), scores);
      }
      addProduct(machine.isa, buffers.scores, allValues.from(keys.begin, 0), gathered.sums,
                 queries_, keys.size(), value.columns);
    }
  }

  void scoreByDotProducts(const Buffers& buffers, const SourceMatrix& keys, int64_t count,
                          Seen seen, const PrefetchRange& upcoming) const {
    for (int64_t i = 0, rounds = divideCeil(queries_, mostDotRows(machine.lanes())); i < rounds;
         ++i) {
      const Span rows = Span{0, queries_}.share(i, rounds);
      std::array<const float*, kTileRows> pointers;
      for (int64_t j = 0; j < rows.size(); ++j)
        pointers[j] = &buffers.queries.at(rows.begin + j, 0);
      multiplyByColumns(machine.isa,
                        {pointers.data(), 1, key.columns, 1, nullptr, rows, Span{0, count},
                         buffers.scores, seen == Seen::Some ? buffers.scores : Matrix()},
                        keys.transposed(), i == 0 ? upcoming : PrefetchRange());
    }
  }

  /// Turns one query's scores into weights, relative to its new peak.
  void weigh(const Gathered& gathered, int64_t number, int64_t keys, float* scores) const {
    vectorized(machine.isa, [&, columns = value.columns]<typename V>() {
      const float before = gathered.peaks[number];
      V peaks = V() + before, totals = {};
      for (int64_t at = 0; at < keys; at += kLanes<V>) peaks = greater(load<V>(scores + at), peaks);
      float peak = before, total = 0;
      for (int lane = 0; lane < kLanes<V>; ++lane) peak = std::max(peak, peaks[lane]);
      const float base = finitePeak(peak), correction = expOfNegative(V() + (before - base))[0];
      for (int64_t at = 0; at < keys; at += kLanes<V>) {
        const V weights = expOfNegative(load<V>(scores + at) - base);
        store(scores + at, weights);
        totals += weights;
      }
      for (int lane = 0; lane < kLanes<V>; ++lane) total += totals[lane];
      gathered.peaks[number] = peak;
      gathered.totals[number] = gathered.totals[number] * correction + total;
      float* sums = &gathered.sums.at(number, 0);
      for (int64_t at = 0; at < columns; at += kLanes<V>)
        store(sums + at, load<V>(sums + at) * correction);
    });
  }

  void merge(const Gathered& whole, const Gathered& part) const {
    vectorized(machine.isa, [&]<typename V>() {
      for (int64_t i = 0; i < queries_; ++i) {
        const float peak = std::max(whole.peaks[i], part.peaks[i]);
        const V forOurs = expOfNegative(V() + (whole.peaks[i] - finitePeak(peak))),
                forTheirs = expOfNegative(V() + (part.peaks[i] - finitePeak(peak)));
        whole.peaks[i] = peak;
        whole.totals[i] = whole.totals[i] * forOurs[0] + part.totals[i] * forTheirs[0];
        float *ours = &whole.sums.at(i, 0), *theirs = &part.sums.at(i, 0);
        for (int64_t at = 0; at < value.columns; at += kLanes<V>)
          store(ours + at, load<V>(ours + at) * forOurs + load<V>(theirs + at) * forTheirs);
      }
    });
  }

  void finish(const Frame& frame, int64_t group, const Gathered& gathered) const {
    const int64_t heads = sharingHeads();
    for (int64_t i = 0; i < queries_; ++i)
      copyRows(machine.isa, gathered.sums.from(i, 0), 1, value.columns,
               result_.matrix(group * heads + i % heads, frame).from(i / heads, 0),
               inverseOfTotal(gathered.totals[i]));
  }

  MatrixBatch result_;
  int64_t groups_, queries_, blocks_, keyParts_ = 1;
  int threads_;
  size_t ownBytes_, gatheredBytes_;
};

}  // namespace

Task bindFewQueries(const Attention& step, Binder& binder) {
  const BoundAttention inputs(step.inputs, binder);
  if (step.inputs.seed || inputs.sharingHeads() * inputs.query.rows > kMostQueries) return {};
  return FewQueries(inputs, step.result, binder);
}

}  // namespace lazuli::runtime
