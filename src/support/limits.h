// What Lazuli refuses for its size alone. Each is far above real use.

#pragma once

#include <cstddef>
#include <cstdint>

namespace lazuli {

/// Brackets inside brackets in IR text, counted through aliases.
inline constexpr int kDeepestNesting = 200;
/// Reading a number takes a time that grows with the cube of its length.
inline constexpr size_t kLongestNumber = 1000;
/// In a function as it is read, and again in what it is lowered to.
inline constexpr int64_t kMostOps = 1 << 21;
inline constexpr int64_t kHighestRank = 64;
/// In one tensor, with an extent of 0 counted as 1. Sums of such counts cannot overflow.
inline constexpr int64_t kMostElements = int64_t(1) << 56;

}  // namespace lazuli
