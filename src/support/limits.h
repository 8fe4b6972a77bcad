// What Lazuli refuses for its size alone. Each is far above real use.

#pragma once

#include <cstddef>
#include <cstdint>

namespace lazuli {

/// Of regions, attributes and types, and of brackets in IR text, counted through aliases.
inline constexpr int kDeepestNesting = 200;
/// Reading a number takes a time that grows with the cube of its length.
inline constexpr size_t kLongestNumber = 1000;
/// In a function as it is read, and again in what it is lowered to.
inline constexpr int64_t kMostOps = 1 << 21;
inline constexpr int64_t kHighestRank = 64;
/// In one tensor, with an extent of 0 counted as 1. Sums of such counts cannot overflow.
inline constexpr int64_t kMostElements = int64_t(1) << 56;
/// In all the constants of a module that are given as one element, or as a few.
inline constexpr size_t kMostImpliedBytes = size_t(4) << 30;

/// Of a module with each alias, or each use of what bytecode shares, spelled out.
constexpr size_t mostExpandedBytes(size_t sourceBytes) { return (16 << 20) + 100 * sourceBytes; }
constexpr size_t mostMemoryToRead(size_t sourceBytes) { return (1 << 30) + 100 * sourceBytes; }
constexpr int64_t mostSecondsToRead(size_t sourceBytes) { return 30 + int64_t(sourceBytes >> 18); }
/// These two are for the text of a function without its weights.
constexpr size_t mostMemoryToCompile(size_t textBytes) {
  return (size_t(4) << 30) + 1000 * textBytes;
}
constexpr int64_t mostSecondsToCompile(size_t textBytes) { return 60 + int64_t(textBytes >> 10); }

}  // namespace lazuli
