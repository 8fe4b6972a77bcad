#include <dnnl.hpp>

#include "runtime/platform/host.h"

namespace lazuli::runtime {

InstructionSet widestAllowedOnX86() {
  auto allows = [](dnnl::cpu_isa wanted) {
    return (unsigned(dnnl::get_effective_cpu_isa()) & unsigned(wanted)) == unsigned(wanted);
  };
  if (allows(dnnl::cpu_isa::avx512_core_bf16)) return InstructionSet::Avx512Bfloat16;
  return allows(dnnl::cpu_isa::avx512_core) ? InstructionSet::Avx512 : InstructionSet::Avx2;
}

}  // namespace lazuli::runtime
