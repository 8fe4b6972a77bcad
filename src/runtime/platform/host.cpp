#include "runtime/platform/host.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "runtime/platform/team.h"
#include "support/error.h"
#include "support/switches.h"

namespace lazuli::runtime {
namespace {

#ifdef __aarch64__

InstructionSet findInstructionSet() { return InstructionSet::Neon; }

ByteDots findByteDots() {
  return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? ByteDots::Neon : ByteDots::None;
}

bool hasMatrixUnit() { return false; }

#else

InstructionSet findInstructionSet() {
  require(__builtin_cpu_supports("x86-64-v3"), "Lazuli needs a processor with AVX2");
  const InstructionSet best = !__builtin_cpu_supports("x86-64-v4") ? InstructionSet::Avx2
                              : __builtin_cpu_supports("avx512bf16")
                                  ? InstructionSet::Avx512Bfloat16
                                  : InstructionSet::Avx512;
  return std::min(best, widestAllowedOnX86());
}

ByteDots findByteDots() {
  if (isSwitchedOn("LAZULI_NO_VNNI")) return ByteDots::None;
  if (hostInstructionSet() != InstructionSet::Avx2 && __builtin_cpu_supports("avx512vnni"))
    return ByteDots::EvexVnni;
  return __builtin_cpu_supports("avxvnni") ? ByteDots::VexVnni : ByteDots::None;
}

bool hasMatrixUnit() { return __builtin_cpu_supports("amx-bf16"); }

#endif

[[noreturn]] void throwSystemError(int code = errno) {
  throw std::system_error(code, std::generic_category());
}

std::shared_ptr<std::byte> ownMapping(void* start, size_t bytes) {
  if (start == MAP_FAILED) throwSystemError();
  return {static_cast<std::byte*>(start), [bytes](std::byte* mapped) { munmap(mapped, bytes); }};
}

}  // namespace

InstructionSet hostInstructionSet() {
  static const InstructionSet isa = findInstructionSet();
  return isa;
}

Machine hostMachine(int threads) {
  static const int64_t cacheBytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  static const ByteDots byteDots = findByteDots();
  return {hostInstructionSet(), isInsideTeam() ? 1 : threads, cacheBytes, byteDots,
          hasMatrixUnit()};
}

int usableProcessors() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) ? int(sysconf(_SC_NPROCESSORS_ONLN))
                                                         : CPU_COUNT(&allowed);
}

int currentProcessor() { return sched_getcpu(); }

void leaveProcessor(int number) {
  cpu_set_t allowed;
  if (number < 0 || sched_getaffinity(0, sizeof(allowed), &allowed)) return;
  cpu_set_t others = allowed;
  CPU_CLR(number, &others);
  if (sched_setaffinity(0, sizeof(others), &others) == 0)
    sched_setaffinity(0, sizeof(allowed), &allowed);
}

void pauseInSpin() {
#ifdef __aarch64__
  asm volatile("yield");
#else
  __builtin_ia32_pause();
#endif
}

size_t pageBytes() {
  static const size_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

std::byte* mapPages(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  madvise(memory, bytes, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

void unmapPages(std::byte* start, size_t bytes) { munmap(start, bytes); }

void trimHeap() { malloc_trim(0); }

Mapping mapFile(const char* path) {
  // Opening a pipe would wait for its writer.
  const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throwSystemError();
  auto closeIt = [](const int* opened) { close(*opened); };
  const std::unique_ptr<const int, decltype(closeIt)> closer(&descriptor);
  struct stat status;
  if (fstat(descriptor, &status)) throwSystemError();
  if (S_ISDIR(status.st_mode)) throwSystemError(EISDIR);
  if (!S_ISREG(status.st_mode))
    throw std::system_error(EINVAL, std::generic_category(), "it is no regular file");
  const size_t bytes = status.st_size;
  if (bytes == 0) return {};
  Mapping file{ownMapping(mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0), bytes),
               bytes};
  madvise(file.start.get(), bytes, MADV_HUGEPAGE);
  return file;
}

std::shared_ptr<std::byte> mapCode(std::span<const std::byte> code) {
  const size_t bytes = code.size() + 1;
  std::shared_ptr<std::byte> copy = ownMapping(
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes);
  std::ranges::copy(code, copy.get());
  if (mprotect(copy.get(), bytes, PROT_READ | PROT_EXEC)) throwSystemError();
  __builtin___clear_cache(reinterpret_cast<char*>(copy.get()),
                          reinterpret_cast<char*>(copy.get() + bytes));
  return copy;
}

void beforeFork(void (*handler)()) { pthread_atfork(handler, nullptr, nullptr); }
void afterForkInChild(void (*handler)()) { pthread_atfork(nullptr, nullptr, handler); }

}  // namespace lazuli::runtime
