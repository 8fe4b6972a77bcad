#include "runtime/platform/fingerprint.h"

#define XXH_INLINE_ALL
#define XXH_PREFETCH_DIST 2048  // weights come from main memory
#include <xxhash.h>

#include "runtime/platform/parallel.h"

namespace lazuli::runtime {

Hash fingerprint(const Machine& machine, std::span<const std::byte> bytes) {
  constexpr int64_t kChunk = 128 << 10;
  const int64_t size = std::ssize(bytes), chunks = divideCeil(size, kChunk);
  std::vector<XXH128_hash_t> parts(chunks);
  parallelFor(machine, threadsFor(machine, chunks, size), chunks,
              [&](int, int64_t begin, int64_t end) {
                for (int64_t i = begin; i < end; ++i)
                  parts[i] = XXH3_128bits(&bytes[i * kChunk], std::min(kChunk, size - i * kChunk));
              });
  Hash whole;
  for (const XXH128_hash_t& part : parts) whole.add(part.low64).add(part.high64);
  return whole;
}

}  // namespace lazuli::runtime
