#include "runtime/quantized/x86/outlier_products.h"

namespace lazuli::runtime {
namespace {

constexpr int kRowsInVector = 16;

/// The outliers of a panel's slice, column by column.
struct Taken {
  struct Outlier {
    uint16_t offset;  ///< Of its term, in the transposed input.
    int16_t value;
  };

  std::array<uint32_t, kPanelColumns + 1> starts;
  std::array<Outlier, kDepthOfOutlierLists * kPanelColumns> all;
};

/// For so many times 16 rows. `products` gets a row of `kTransposedRows` for each column.
template <int Vectors>
void multiplyOutliers(const Taken& taken, const uint8_t* transposed, float* products) {
  const Taken::Outlier* next = taken.all.data();
  for (int column = 0; column < kPanelColumns; ++column, products += kTransposedRows) {
    Ints8 sums[2 * Vectors] = {};
    for (const Taken::Outlier* end = &taken.all[0] + taken.starts[column + 1]; next != end;
         ++next) {
      const uint8_t* rows = transposed + next->offset;
      const auto both = Words8(repeated(next));
      const auto forEven = Ints8(both >> 16), forOdd = Ints8(both & 0xffff0000);
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector) {
        const __m256i pairs = _mm256_cvtepu8_epi16(loadAs<__m128i>(rows + vector * kRowsInVector));
        sums[2 * vector] += Ints8(_mm256_madd_epi16(pairs, __m256i(forEven)));
        sums[2 * vector + 1] += Ints8(_mm256_madd_epi16(pairs, __m256i(forOdd)));
      }
    }
#pragma GCC unroll 8
    for (int vector = 0; vector < 2 * Vectors; ++vector)
      store(products + vector * 8, Floats8(sums[vector]));
  }
}

/// Four rows of eight columns, from products that lie by columns.
std::array<Ints8, 4> fourRowsOf(const float* products) {
  auto columns = [&](int i) {
    return _mm256_loadu2_m128(products + (i + 4) * kTransposedRows, products + i * kTransposedRows);
  };
  const __m256 a = columns(0), b = columns(1), c = columns(2), d = columns(3);
  const __m256 top = _mm256_unpacklo_ps(a, b), topRight = _mm256_unpacklo_ps(c, d),
               bottom = _mm256_unpackhi_ps(a, b), bottomRight = _mm256_unpackhi_ps(c, d);
  constexpr int kLowHalves = 0x44, kHighHalves = 0xee;
  return {Ints8(_mm256_shuffle_ps(top, topRight, kLowHalves)),
          Ints8(_mm256_shuffle_ps(top, topRight, kHighHalves)),
          Ints8(_mm256_shuffle_ps(bottom, bottomRight, kLowHalves)),
          Ints8(_mm256_shuffle_ps(bottom, bottomRight, kHighHalves))};
}

}  // namespace

void transposeInput(const uint8_t* rows, int64_t count, int64_t stride, int64_t depth,
                    uint8_t* transposed) {
  for (int64_t first = 0; first < count; first += kRowsInVector) {
    uint8_t* to = transposed +
                  first / kTransposedRows * kTransposedRows * divideCeil(depth, 32) * 32 +
                  first % kTransposedRows;
    for (int64_t term = 0; term < depth; term += 32) {
      std::array<Ints8, kRowsInVector> square, next;
      // The first eight rows go to the even places, which `multiplyOutliers` sums in one vector.
#pragma GCC unroll 16
      for (int i = 0; i < kRowsInVector; ++i)
        square[i] = loadAs<Ints8>(rows + (first + i / 2 + i % 2 * 8) * stride + term);
#pragma GCC unroll 4
      for (int round = 0; round < 4; ++round) {
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) {
          next[2 * i] = Ints8(_mm256_unpacklo_epi8(__m256i(square[i]), __m256i(square[i + 8])));
          next[2 * i + 1] = Ints8(_mm256_unpackhi_epi8(__m256i(square[i]), __m256i(square[i + 8])));
        }
#pragma GCC unroll 16
        for (int i = 0; i < kRowsInVector; ++i) square[i] = next[i];
      }
#pragma GCC unroll 16
      for (int i = 0; i < kRowsInVector; ++i)
        _mm256_storeu2_m128i(reinterpret_cast<__m128i*>(to + (term + 16 + i) * kTransposedRows),
                             reinterpret_cast<__m128i*>(to + (term + i) * kTransposedRows),
                             __m256i(square[i]));
    }
  }
}

[[gnu::flatten]] void takeOutliers(const PackedWeights& weights, int64_t panel, Span terms,
                                   const DecodedTerms<WithoutOutliers>& decoded,
                                   const uint8_t* transposed, int64_t rows, const Matrix& sums) {
  const uint32_t* starts =
      weights.outlierStarts +
      (panel * outlierListsOf(weights.depth) + terms.begin / kDepthOfOutlierLists) * kPanelColumns;
  Taken taken;
  for (int column = 0; column <= kPanelColumns; ++column)
    taken.starts[column] = starts[column] - starts[0];
  const std::span places(weights.outlierPlaces + starts[0], taken.starts.back());
  int8_t* const bytes = decoded.bytes();
  for (Taken::Outlier* next = taken.all.data(); uint16_t place : places)
    *next++ = {uint16_t((place / (4 * kPanelColumns) * 4 + place % 4) * kTransposedRows),
               std::exchange(bytes[place], 0)};
  // The next slice has about as many.
  for (size_t i = 0; i < places.size(); i += kAlignment / sizeof(uint16_t))
    __builtin_prefetch(places.data() + places.size() + i);

  transposed += terms.begin * kTransposedRows;
  for (int64_t first = 0; first < rows; first += kTransposedRows,
               transposed += kTransposedRows * divideCeil(weights.depth, 32) * 32) {
    constexpr std::array kByVectors{multiplyOutliers<1>, multiplyOutliers<2>, multiplyOutliers<3>,
                                    multiplyOutliers<4>};
    const int64_t count = std::min(kTransposedRows, rows - first);
    alignas(kAlignment) std::array<float, kPanelColumns * kTransposedRows> products;
    kByVectors[(count - 1) / kRowsInVector](taken, transposed, products.data());
    const bool adds = terms.begin > 0;
    const int64_t stride = sums.down;
    for (int64_t row = 0; row < count; row += 4)
#pragma GCC unroll 2
      for (int64_t column = 0; column < kPanelColumns; column += 8) {
        const std::array<Ints8, 4> four = fourRowsOf(&products[column * kTransposedRows + row]);
        float* to = sums.data + (first + row) * stride + column;
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i, to += stride)
          if (row + i < count) store(to, Floats8(adds ? four[i] + loadAs<Ints8>(to) : four[i]));
      }
  }
}

}  // namespace lazuli::runtime
