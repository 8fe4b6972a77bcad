// The innermost level of a quantized product: up to 6 rows by one panel, with the sums in
// registers.
#pragma once

#include "runtime/gemm/matrix.h"
#include "runtime/quantized/arithmetic.h"

namespace lazuli::runtime {

/// Terms that were decoded once, for many rows. With VNNI, each group begins with its columns'
/// sums.
template <typename Arithmetic>
class DecodedTerms {
 public:
  static constexpr int kSteps = kTermsAtOnce / Arithmetic::kTerms;

  DecodedTerms(const PackedWeights& weights, int64_t panel, Span terms, std::byte* room)
      : vectors_(reinterpret_cast<Ints8*>(room)) {
    const int64_t groupDepth = std::min(weights.groupDepth, terms.size());
    withPackedTerms<Arithmetic>(weights, panel, terms.begin, [&](auto packed) {
      Ints8* to = vectors_;
      for (int64_t left = terms.size(); left > 0; left -= groupDepth) {
        packed.beginGroup();
        Ints8* totals = kIsInBytes<Arithmetic> ? std::exchange(to, to + 2) : nullptr;
        std::array<Ints8, 2> sums{};
        for (int64_t term = 0; term < groupDepth; term += kTermsAtOnce, packed.advance()) {
#pragma GCC unroll 8
          for (int i = 0; i < 2 * kSteps; ++i, ++to) {
            *to = packed.at(i / 2, i % 2);
            if constexpr (kIsInBytes<Arithmetic>)
              Arithmetic::add(sums[i % 2], Ints8{} + 0x01010101, *to);
          }
        }
        if (totals) std::ranges::copy(sums, totals);
      }
    });
  }

  /// Memory to fetch meanwhile, a cache line for each eight terms.
  void aimAt(const std::byte* upcoming) { upcoming_ = upcoming; }

  void beginGroup() { vectors_ += kIsInBytes<Arithmetic> ? 2 : 0; }
  Ints8 columnSums(int half) const { return vectors_[half - 2]; }
  Ints8 at(int i, int half) const { return vectors_[2 * i + half]; }
  void fetchAhead() { __builtin_prefetch(std::exchange(upcoming_, upcoming_ + kAlignment), 0, 2); }
  void advance() { vectors_ += 2 * kSteps; }

 private:
  Ints8* vectors_;
  const std::byte* upcoming_ = nullptr;
};

template <typename Element>
struct QuantizedTile {
  const Element* left;
  int64_t leftStride;
  const int32_t* leftZeros;  ///< Of each row, for VNNI.
  int64_t groups, groupDepth;
  /// With these, `sums` holds floats throughout. Otherwise only the last part of the depth
  /// converts.
  const float* scales;
  Matrix sums;
  bool isFirst, givesFloats;
};

template <typename Arithmetic, int Rows, typename Terms>
[[gnu::noinline, gnu::flatten]] void multiplyQuantizedTile(
    const QuantizedTile<typename Arithmetic::Element> tile, Terms right) {
  using Vector = Arithmetic::Vector;
  constexpr int kSteps = kTermsAtOnce / Arithmetic::kTerms;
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
  for (int64_t group = 0; group < tile.groups; ++group) {
    right.beginGroup();
    const bool resumes = !tile.scales && !tile.isFirst;
    if constexpr (kChains == 2) sums[1][0][0] = sums[1][0][1] = Vector{};
    if (resumes)
      forEachSum([&](Vector& sum, const float* kept, int, int) { sum = loadAs<Vector>(kept); });
    else
      forEachSum([&](Vector& sum, const float*, int, int) { sum = Vector{}; });
    if constexpr (kIsInBytes<Arithmetic>)
      forEachSum([&](Vector& sum, const float*, int row, int half) {
        sum -= tile.leftZeros[row] * right.columnSums(half);
      });

    for (const auto* end = left + tile.groupDepth; left != end;
         left += kTermsAtOnce, right.advance()) {
      right.fetchAhead();
#pragma GCC unroll 8
      for (int i = 0; i < kSteps; ++i) {
        const Vector first = right.at(i, 0), second = right.at(i, 1);
#pragma GCC unroll 6
        for (int row = 0; row < Rows; ++row) {
          const Ints8 terms = repeated(left + row * tile.leftStride + i * Arithmetic::kTerms);
          Arithmetic::add(sums[i % kChains][row][0], terms, first);
          Arithmetic::add(sums[i % kChains][row][1], terms, second);
        }
      }
    }

    if constexpr (kChains == 2) sums[0][0][0] += sums[1][0][0], sums[0][0][1] += sums[1][0][1];
    auto scaled = [&](Vector sum, int half) {
      return toFloats(sum) * loadAs<Floats8>(tile.scales + group * kPanelColumns + half * 8);
    };
    if (tile.scales && (group > 0 || !tile.isFirst))
      forEachSum([&](Vector sum, float* to, int, int half) {
        store(to, load<Floats8>(to) + scaled(sum, half));
      });
    else if (tile.scales)
      forEachSum([&](Vector sum, float* to, int, int half) { store(to, scaled(sum, half)); });
    else if (tile.givesFloats)
      forEachSum([&](Vector sum, float* to, int, int) { store(to, toFloats(sum)); });
    else
      forEachSum([&](Vector sum, float* to, int, int) { store(to, Floats8(sum)); });
  }
}

/// For a number of rows that is known only now.
template <typename Arithmetic, int MostRows>
void multiplyQuantizedRows(int64_t rows, const auto& tile, const auto& right) {
  if constexpr (MostRows > 1)
    if (rows < MostRows) return multiplyQuantizedRows<Arithmetic, MostRows - 1>(rows, tile, right);
  multiplyQuantizedTile<Arithmetic, MostRows>(tile, right);
}

}  // namespace lazuli::runtime
