// What attention's two directions share. Both work on the transpose of the scores, a block at a
// time:
//
//     scores[key, query] = keys[key, :] · packed queries[:, query]
//
// Only the queries are then packed, while keys and values are read as they lie in a cache. Each
// lane holds one query, so the softmax needs no sums across lanes. Heads that share their keys
// share a panel too, and so read them once.

#pragma once

#include <array>
#include <utility>

#include "runtime/attention/softmax_lanes.h"
#include "runtime/gemm/matrix_batch.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime {

/// Whole tiles and whole vectors, whose scores about fill the first cache.
inline constexpr int64_t kKeysInBlock = 144;

/// The queries that are the columns of one panel.
struct QueryPanel {
  /// The numbers in all the scores of these columns' elements for key 0.
  template <typename V>
  WordsLike<V> firstElementsAt(int64_t column) const {
    return WordsLike<V>(load<V>(reinterpret_cast<const float*>(&firstElements[column])));
  }
  /// The queries of the head whose first column this is, and their rows among those of all.
  int64_t queriesFrom(int64_t column) const { return divideCeil(size - column, headCount); }
  Matrix rowsFrom(int64_t column, const Matrix& all) const {
    return {&all.at(column, 0), all.down * headCount, 1};
  }

  int64_t size;
  int64_t width;      ///< The size, rounded up to whole vectors.
  int64_t headCount;  ///< They take turns.
  std::array<int64_t, kPanel> heads;
  std::array<uint32_t, kPanel> positions, firstElements;
  std::array<const std::byte*, kPanel> maskRows;
};

/// Hands out the pieces of some scratch memory. Without memory it only counts.
class ScratchCutter {
 public:
  explicit ScratchCutter(std::byte* start = nullptr) : start_(start) {}

  template <typename T = float>
  T* take(int64_t count) {
    size_t offset = std::exchange(bytes_, bytes_ + aligned(count * sizeof(T)));
    return start_ ? reinterpret_cast<T*>(start_ + offset) : nullptr;
  }
  Matrix takeRows(int64_t rows, int64_t columns) {
    int64_t stride = conflictFreeStride(columns);
    return {take(rows * stride), stride, 1};
  }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* start_;
  size_t bytes_ = 0;
};

class BoundAttention {
 public:
  /// How many of a block's keys the mask lets the queries see.
  enum class Seen : uint8_t { None, Some, All };

  BoundAttention(const AttentionInputs& inputs, Binder& binder);

  /// Of a step that makes so many products with the size of the scores, of each width.
  StepCost cost(int ofQueryWidth, int ofValueWidth) const;
  /// How many neighbouring heads have the same keys and values.
  int64_t sharingHeads() const { return std::min(key.repeats(), value.repeats()); }
  bool isCausal() const { return causal_; }
  int64_t stagingColumns() const { return std::max({query.columns, value.columns, kKeysInBlock}); }

  /// Column c is query `c / heads` of head `firstHead + c % heads`.
  QueryPanel panelOf(const Frame& frame, int64_t firstHead, int64_t heads, Span columns) const;
  /// Copies the rows of `all` that belong to the panel's queries to `staging`.
  void stage(const Frame& frame, const QueryPanel& panel, const MatrixBatch& all, float factor,
             const Matrix& staging) const;
  /// Stages them, and packs their transpose.
  void pack(const Frame& frame, const QueryPanel& panel, const MatrixBatch& all, float factor,
            const Matrix& staging, float* packed) const;
  /// The way back, with a factor for each query.
  void unpack(const Frame& frame, const QueryPanel& panel, const float* packed,
              const float* factors, const Matrix& staging, const MatrixBatch& all) const;

  /// The keys of a block that are not after all the panel's queries, if that hides them.
  Span keysOf(int64_t block, const QueryPanel& panel) const;
  /// Fills a row of `staging` for each query with what the mask adds, if that is `Some`.
  Seen stageMask(const QueryPanel& panel, Span keys, const Matrix& staging) const;
  /// Stages that, and packs its transpose into `scores`.
  Seen applyMask(const QueryPanel& panel, Span keys, const Matrix& staging, float* scores) const;
  /// What that will read, if it is much.
  PrefetchRange maskMemory(const QueryPanel& panel, Span keys) const;
  /// `rows` are those keys, in float32.
  void score(const QueryPanel& panel, const float* packedQueries, Span keys,
             const SourceMatrix& rows, Seen seen, float* scores,
             const PrefetchRange& upcoming = {}) const;
  std::optional<Dropout> dropoutIn(const Frame& frame) const;

  /// Sets `result` to `left · panel` or adds that to it, for a `left` in float32 with any strides.
  void multiplyPanel(const SourceMatrix& left, int64_t rows, int64_t depth, const float* panel,
                     int64_t columns, const Matrix& result, bool accumulates,
                     const PrefetchRange& upcoming = {}) const;

  Machine machine;
  MatrixBatch query, key, value;
  float scale;
  int64_t keysInBlock = kKeysInBlock;  ///< It may be lowered.

 private:
  /// Then the panel's rows of the mask are a matrix, which needs no staging.
  bool addsPlainRows(const QueryPanel& panel) const;
  SourceMatrix maskOf(const QueryPanel& panel) const;
  Seen seenThroughFlags(const QueryPanel& panel, Span keys) const;
  void stageMaskRow(const std::byte* row, Span keys, const Matrix& to) const;

  std::optional<MatrixBatch> mask_;
  std::optional<Address> seed_;
  double dropout_;
  bool causal_;
};

}  // namespace lazuli::runtime
