// What code is generated for, and what a run is given. Only `host.h` asks the real machine, so a
// test on two cores can plan for 64.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lazuli::runtime {

/// Files hold these numbers.
enum class InstructionSet : uint8_t { Avx2, Avx512, Avx512Bfloat16, Neon };

inline constexpr std::array<std::string_view, 4> kInstructionSetNames{"avx2", "avx512",
                                                                      "avx512-bf16", "neon"};

/// What this code itself is compiled for.
#ifdef __aarch64__
inline constexpr bool kIsArm = true;
#else
inline constexpr bool kIsArm = false;
#endif

/// The numbers of float32 in a vector register.
constexpr int floatLanes(InstructionSet isa) {
  return isa == InstructionSet::Neon ? 4 : isa == InstructionSet::Avx2 ? 8 : 16;
}
constexpr bool multipliesBfloat16(InstructionSet isa) {
  return isa == InstructionSet::Avx512Bfloat16;
}

/// The instruction that sums four products of bytes, if one is to be used.
enum class ByteDots : uint8_t { None, VexVnni, EvexVnni, Neon };

struct Machine {
  InstructionSet isa;
  int threads;
  int64_t privateCacheBytes;  ///< Of the largest cache that one core has to itself.
  ByteDots byteDots = ByteDots::None;
  bool hasMatrixUnit = false;  ///< For bfloat16, which only oneDNN uses.

  int lanes() const { return floatLanes(isa); }
  bool operator==(const Machine&) const = default;
};

}  // namespace lazuli::runtime
