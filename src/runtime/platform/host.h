// All that the runtime asks of the processor and the operating system. A port changes `host.cpp`.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "runtime/platform/machine.h"

namespace lazuli::runtime {

/// Throws `Error` on x86 without AVX2.
InstructionSet hostInstructionSet();
/// The user's limit. Beside oneDNN it is that library's, so that one switch limits all code alike.
InstructionSet widestAllowedOnX86();
/// This processor, for a run that may use so many threads.
Machine hostMachine(int threads);
int usableProcessors();
/// The one that this thread is on now, or -1.
int currentProcessor();
/// Moves this thread to another that it may use, if there is one. It is not held there.
void leaveProcessor(int number);
/// Tells the processor that this thread only waits.
void pauseInSpin();

inline constexpr size_t kHugePage = 2 << 20;
size_t pageBytes();

/// Null if there is no memory. Any whole pages of it can be unmapped.
std::byte* mapPages(size_t bytes);
void unmapPages(std::byte* start, size_t bytes);
/// Gives the system the free memory in the C library's heap.
void trimHeap();

/// It is unmapped when the last pointer into it goes.
struct Mapping {
  std::shared_ptr<std::byte> start;
  size_t bytes;
};

// These throw `std::system_error`.

/// A whole regular file, for reading.
Mapping mapFile(const char* path);
/// A copy that can run, and cannot be written to.
std::shared_ptr<std::byte> mapCode(std::span<const std::byte> code);

void beforeFork(void (*handler)());
void afterForkInChild(void (*handler)());

}  // namespace lazuli::runtime
