#include "runtime/platform/host.h"

#include <malloc.h>
#include <omp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <dnnl.hpp>

#include "support/error.h"
#include "support/switches.h"

namespace lazuli::runtime {

namespace {

bool hostHas(dnnl::cpu_isa wanted) {
  return (unsigned(dnnl::get_effective_cpu_isa()) & unsigned(wanted)) == unsigned(wanted);
}

/// Only on request, since these kernels have not yet run on a processor that has it.
Vnni hostVnni() {
  if (!isSwitchedOn("LAZULI_VNNI")) return Vnni::None;
  if (hostHas(dnnl::cpu_isa::avx512_core_vnni)) return Vnni::Evex;
  require(hostHas(dnnl::cpu_isa::avx2_vnni), "LAZULI_VNNI is on, but this processor has no VNNI");
  return Vnni::Vex;
}

}  // namespace

void dismissWorkersBeforeForks() {
  pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);
}

InstructionSet hostInstructionSet() {
  static const InstructionSet isa = [] {
    require(hostHas(dnnl::cpu_isa::avx2), "Lazuli needs a processor with AVX2");
    if (hostHas(dnnl::cpu_isa::avx512_core_bf16)) return InstructionSet::Avx512Bfloat16;
    return hostHas(dnnl::cpu_isa::avx512_core) ? InstructionSet::Avx512 : InstructionSet::Avx2;
  }();
  return isa;
}

Machine hostMachine(int threads) {
  static const int64_t cacheBytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  static const Vnni vnni = hostVnni();
  return {hostInstructionSet(), omp_in_parallel() ? 1 : threads, cacheBytes, vnni};
}

std::byte* mapPages(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

void unmapPages(std::byte* start, size_t bytes) { munmap(start, bytes); }

void trimHeap() { malloc_trim(0); }

void afterForkInChild(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

}  // namespace lazuli::runtime
