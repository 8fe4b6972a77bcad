// What code is generated for, and what a run is given. Only `host.h` asks the real machine, so a
// test on two cores can plan for 64.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace lazuli::runtime {

enum class InstructionSet : uint8_t { Avx2, Avx512, Avx512Bfloat16 };

inline constexpr std::array<std::string_view, 3> kInstructionSetNames{"avx2", "avx512",
                                                                      "avx512-bf16"};

/// The numbers of float32 in a vector register.
constexpr int floatLanes(InstructionSet isa) { return isa == InstructionSet::Avx2 ? 8 : 16; }
constexpr bool multipliesBfloat16(InstructionSet isa) {
  return isa == InstructionSet::Avx512Bfloat16;
}

/// How the instruction that sums four products of bytes is encoded, if it is to be used.
enum class Vnni : uint8_t { None, Vex, Evex };

struct Machine {
  InstructionSet isa;
  int threads;
  int64_t privateCacheBytes;  ///< Of the largest cache that one core has to itself.
  Vnni vnni = Vnni::None;

  int lanes() const { return floatLanes(isa); }
  bool operator==(const Machine&) const = default;
};

}  // namespace lazuli::runtime
