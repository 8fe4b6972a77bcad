// All that the runtime asks of the processor and the operating system.
#pragma once

#include <cstddef>

#include "runtime/platform/machine.h"

namespace lazuli::runtime {

/// With GNU's OpenMP a child would wait for ever for the workers of the thread that forked. After
/// this call they are dismissed first, and both processes start new ones.
void dismissWorkersBeforeForks();

/// oneDNN decides, so `ONEDNN_MAX_CPU_ISA` limits all code alike. Throws `Error` without AVX2.
InstructionSet hostInstructionSet();
/// This processor, for a run that may use so many threads.
Machine hostMachine(int threads);

inline constexpr size_t kPage = 4 << 10, kHugePage = 2 << 20;

/// Null if there is no memory. Any whole pages of it can be unmapped.
std::byte* mapPages(size_t bytes);
void unmapPages(std::byte* start, size_t bytes);
/// Gives the system the free memory in the C library's heap.
void trimHeap();

void afterForkInChild(void (*handler)());

}  // namespace lazuli::runtime
