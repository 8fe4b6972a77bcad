// The numbers behind functions that both the CPU's kernels and the export targets compose.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

namespace lazuli {

/// In float32, erf is a minimax fit `x * above(x^2) / below(x^2)` up to where it rounds to 1.
/// The coefficients start with the highest power.
inline constexpr double kErfLimit = 3.92;
inline constexpr std::array kErfAbove{2.05010599e-06, 0.000284882269, 0.00376556441,
                                      0.0527485597,   0.190405138,    1.12837915};
inline constexpr std::array kErfBelow{3.80918877e-05, 0.00116252422, 0.0149691094,
                                      0.114108574,    0.502074901,   1.0};

/// Threefry-2x32 with 20 rounds, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
/// `math` has `constant`, `add`, `exclusiveOr` and `rotateLeft` for 32-bit words.
template <typename Word>
Word threefry(const auto& math, Word low, Word high, Word x, Word y) {
  constexpr std::array kRotations{13, 15, 26, 6, 17, 29, 16, 24};
  std::array<Word, 3> key{low, high,
                          math.exclusiveOr(math.exclusiveOr(low, high), math.constant(0x1BD11BDA))};
  x = math.add(x, key[0]);
  y = math.add(y, key[1]);
#pragma GCC unroll 20
  for (int round = 0; round < 20; ++round) {
    x = math.add(x, y);
    y = math.exclusiveOr(math.rotateLeft(y, kRotations[round % 8]), x);
    if (round % 4 != 3) continue;
    int injection = round / 4 + 1;
    x = math.add(x, key[injection % 3]);
    y = math.add(y, math.add(key[(injection + 1) % 3], math.constant(injection)));
  }
  return x;
}

/// Dropout keeps an element if so many of its random bits make at least the threshold.
inline constexpr int kDropoutBits = 30;
inline int64_t dropoutThreshold(double p) { return std::llround(std::ldexp(p, kDropoutBits)); }
/// What it multiplies those by, to keep the mean.
inline double dropoutFactor(double p) { return p == 1 ? 0 : 1 / (1 - p); }

}  // namespace lazuli
