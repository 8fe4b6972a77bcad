// The innermost level of a quantized product: a few rows by one panel, with the sums in registers.
#pragma once

#include "runtime/gemm/matrix.h"
#include "runtime/quantized/arithmetic.h"

namespace lazuli::runtime {

/// Terms that were decoded once, for many rows. In bytes, each run begins with its columns' sums.
template <typename Arithmetic>
class DecodedTerms {
 public:
  static constexpr int kSteps = kTermsAtOnce / Arithmetic::kTerms;

  DecodedTerms(const PackedWeights& weights, int64_t panel, Span terms, std::byte* room)
      : vectors_(reinterpret_cast<Ints8*>(room)) {
    const int64_t runDepth = runDepthFor<Arithmetic>(std::min(weights.groupDepth, terms.size()));
    withPackedTerms<Arithmetic>(weights, panel, terms.begin, [&](auto packed) {
      Ints8* to = vectors_;
      for (int64_t left = terms.size(); left > 0; left -= runDepth) {
        packed.beginGroup();
        Ints8* totals = kIsInBytes<Arithmetic> ? std::exchange(to, to + 2) : nullptr;
        std::array<Ints8, 2> sums{};
        for (int64_t term = 0; term < runDepth; term += kTermsAtOnce, packed.advance()) {
#pragma GCC unroll 8
          for (int i = 0; i < 2 * kSteps; ++i, ++to) {
            const Ints8 decoded = *to = packed.at(i / 2, i % 2);
            if constexpr (kIsInBytes<Arithmetic>)
              Arithmetic::add(sums[i % 2], Ints8{} + 0x01010101, decoded);
          }
        }
        if (totals) totals[0] = sums[0], totals[1] = sums[1];
      }
    });
  }

  /// For terms that are there already.
  explicit DecodedTerms(void* terms) : vectors_(static_cast<Ints8*>(terms)) {}

  /// For terms in bytes that are one run.
  int8_t* bytes() const { return reinterpret_cast<int8_t*>(vectors_ + 2); }

  /// Memory to fetch meanwhile, so many bytes for each eight terms.
  void aimAt(const std::byte* upcoming, int64_t pace) { upcoming_ = upcoming, pace_ = pace; }

  void rewind(const DecodedTerms& start) { vectors_ = start.vectors_; }
  void beginGroup() { vectors_ += kIsInBytes<Arithmetic> ? 2 : 0; }
  Ints8 columnSums(int half) const { return vectors_[half - 2]; }
  Ints8 at(int i, int half) const { return vectors_[2 * i + half]; }
  void fetchAhead() { __builtin_prefetch(std::exchange(upcoming_, upcoming_ + pace_), 0, 2); }
  void advance() { vectors_ += 2 * kSteps; }

 private:
  Ints8* vectors_;
  const std::byte* upcoming_ = nullptr;
  int64_t pace_ = 0;
};

template <typename Element>
struct QuantizedTile {
  void moveDown(int64_t rows) {
    left += rows * leftStride;
    if (leftZeros) leftZeros += rows;
    sums.data += rows * sums.down;
  }

  const Element* left;
  int64_t leftStride;
  const int32_t* leftZeros;  ///< Of each row, if that is in bytes.
  int64_t runs, runDepth, runsInGroup;
  /// With these, `sums` holds floats throughout. Without, only the last part of the depth converts.
  const float* scales;
  Matrix sums;
  bool isFirst, givesFloats;
  int64_t count = 1;  ///< Of tiles, each below the last.
};

template <typename Arithmetic, int Rows, typename Terms>
[[gnu::always_inline]] inline void addEightTerms(auto& sums, const auto* left, int64_t stride,
                                                 const Terms& right) {
  if constexpr (TakesOutliers<Arithmetic>) {
    const std::array<Ints8, 4> terms{right.at(0, 0), right.at(0, 1), right.at(1, 0),
                                     right.at(1, 1)};
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const Ints8 first = repeated(left + row * stride), second = repeated(left + row * stride + 4);
      Arithmetic::addBoth(sums[0][row][0], first, terms[0], second, terms[2]);
      Arithmetic::addBoth(sums[0][row][1], first, terms[1], second, terms[3]);
    }
  } else {
#pragma GCC unroll 8
    for (int i = 0; i < kTermsAtOnce / Arithmetic::kTerms; ++i) {
      const auto first = right.at(i, 0), second = right.at(i, 1);
#pragma GCC unroll 6
      for (int row = 0; row < Rows; ++row) {
        const Ints8 terms = repeated(left + row * stride + i * Arithmetic::kTerms);
        Arithmetic::add(sums[i % std::size(sums)][row][0], terms, first);
        Arithmetic::add(sums[i % std::size(sums)][row][1], terms, second);
      }
    }
  }
}

template <typename Arithmetic, int Rows, typename Terms>
void multiplyQuantizedTile(const QuantizedTile<typename Arithmetic::Element>& tile, Terms& right) {
  using Vector = Arithmetic::Vector;
  // A lone row of floats would wait for each of its additions.
  constexpr int kChains = Rows == 1 && std::is_same_v<Vector, Floats8> ? 2 : 1;
  Vector sums[kChains][Rows][2];
  auto forEachSum = [&](const auto& visit) {
#pragma GCC unroll 12
    for (int i = 0; i < 2 * Rows; ++i)
      visit(sums[0][i / 2][i % 2], &tile.sums.data[i / 2 * tile.sums.down + i % 2 * 8], i / 2,
            i % 2);
  };
  const auto* left = tile.left;
  const float* scales = tile.scales;
  for (int64_t run = 0, groupEnd = tile.runsInGroup; run < tile.runs; ++run) {
    right.beginGroup();
    if constexpr (kChains == 2) sums[1][0][0] = sums[1][0][1] = Vector{};
    forEachSum([&](Vector& sum, const float*, [[maybe_unused]] int row, [[maybe_unused]] int half) {
      if constexpr (kIsInBytes<Arithmetic>)
        sum = Arithmetic::offset(tile.leftZeros[row], right.columnSums(half));
      else
        sum = Vector{};
    });
    for (const auto* end = left + tile.runDepth; left != end;
         left += kTermsAtOnce, right.advance()) {
      right.fetchAhead();
      addEightTerms<Arithmetic, Rows>(sums, left, tile.leftStride, right);
    }
    if constexpr (kChains == 2) sums[0][0][0] += sums[1][0][0], sums[0][0][1] += sums[1][0][1];

    auto scaled = [&](Vector sum, int half) {
      if constexpr (SumsInShorts<Arithmetic>) sum = Arithmetic::total(sum);
      return toFloats(sum) * loadAs<Floats8>(scales + half * 8);
    };
    if (scales || SumsInShorts<Arithmetic>) {
      if (run > 0 || !tile.isFirst)
        forEachSum([&](Vector sum, float* to, int, int half) {
          store(to, load<Floats8>(to) + scaled(sum, half));
        });
      else
        forEachSum([&](Vector sum, float* to, int, int half) { store(to, scaled(sum, half)); });
      if (run + 1 == groupEnd) scales += kPanelColumns, groupEnd += tile.runsInGroup;
      continue;
    }
    if (!tile.isFirst)
      forEachSum([&](Vector& sum, const float* kept, int, int) { sum += loadAs<Vector>(kept); });
    if (tile.givesFloats)
      forEachSum([&](Vector sum, float* to, int, int) { store(to, toFloats(sum)); });
    else
      forEachSum([&](Vector sum, float* to, int, int) { store(to, Floats8(sum)); });
  }
}

template <typename Arithmetic, int Rows, typename Terms>
[[gnu::noinline, gnu::flatten]] void multiplyQuantizedTiles(
    const QuantizedTile<typename Arithmetic::Element>& first, const Terms& start) {
  // No store can change a local copy.
  auto tile = first;
  for (Terms right = start; tile.count-- > 0; tile.moveDown(Rows), right.rewind(start))
    multiplyQuantizedTile<Arithmetic, Rows>(tile, right);
}

/// For a number of rows that is known only now.
template <typename Arithmetic, int MostRows>
void multiplyQuantizedRows(int64_t rows, const auto& tile, const auto& right) {
  if constexpr (MostRows > 1)
    if (rows < MostRows) return multiplyQuantizedRows<Arithmetic, MostRows - 1>(rows, tile, right);
  multiplyQuantizedTiles<Arithmetic, MostRows>(tile, right);
}

/// The tiles share the fetching of `upcoming`.
template <typename Arithmetic>
void multiplyAllRows(int64_t rows, QuantizedTile<typename Arithmetic::Element> tile,
                     DecodedTerms<Arithmetic> right, std::span<const std::byte> upcoming) {
  constexpr int kRows = rowsOfTile<Arithmetic>();
  const int64_t steps = tile.runs * tile.runDepth / kTermsAtOnce, whole = rows / kRows,
                pace = std::min<int64_t>(
                    divideCeil(std::ssize(upcoming), steps * divideCeil(rows, kRows)), kAlignment);
  right.aimAt(upcoming.data(), pace);
  tile.count = whole;
  multiplyQuantizedTiles<Arithmetic, kRows>(tile, right);
  if (rows % kRows == 0) return;
  right.aimAt(upcoming.data() + whole * steps * pace, pace);
  tile.moveDown(whole * kRows), tile.count = 1;
  multiplyQuantizedRows<Arithmetic, kRows - 1>(rows % kRows, tile, right);
}

}  // namespace lazuli::runtime
