// What a float of a product's operands stands for.
#pragma once

#include "runtime/platform/half.h"

namespace lazuli::runtime {

struct FloatTerms {
  static void run(InstructionSet isa, const auto& body) { vectorized(isa, body); }

  template <typename V>
  static V multiplyAdd(V sum, const float& left, V right) {
    return sum + left * right;
  }
};

#ifdef __aarch64__
/// No plan for Arm has them.
using PairedTerms = FloatTerms;
#else
/// Two numbers in bfloat16.
struct PairedTerms {
  static void run(InstructionSet, const auto& body) { withAvx512Bfloat16(body); }

  [[gnu::target("avx512f,avx512bf16")]] static Floats16 multiplyAdd(Floats16 sum, const float& left,
                                                                    Floats16 right) {
    return _mm512_dpbf16_ps(sum, __m512bh(_mm512_set1_ps(left)), __m512bh(right));
  }
};
#endif

}  // namespace lazuli::runtime
