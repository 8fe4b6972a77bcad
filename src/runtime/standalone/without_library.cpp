#include "runtime/conv/general_convolution.h"
#include "runtime/platform/host.h"
#include "runtime/steps/library.h"
#include "support/switches.h"

namespace lazuli::runtime {

Task bindLibraryMatmul(const Matmul& matmul, Binder&) {
  fail("this runtime cannot multiply in {}", matmul.lhs.dtype);
}

Task bindLibraryConvolution(const Convolution& conv, Binder& binder) {
  return bindGeneralConvolution(conv, binder);
}

InstructionSet widestAllowedOnX86() {
  return isSwitchedOn("LAZULI_NO_AVX512") ? InstructionSet::Avx2 : InstructionSet::Avx512;
}

}  // namespace lazuli::runtime
