#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "runtime/platform/machine.h"

namespace lazuli::runtime {

inline constexpr size_t kAlignment = 64;
inline size_t aligned(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

/// AddressSanitizer sees no borders inside a pool or an arena, so its build has neither.
#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kIsSanitized = true;
#else
inline constexpr bool kIsSanitized = false;
#endif

/// Aligned memory of at least `kAlignment` bytes. Large blocks return to a pool, since a step asks
/// for the same sizes as the last one did, and fresh pages cost more than most kernels.
class Block {
 public:
  Block() = default;
  explicit Block(size_t bytes);

  std::byte* data() const { return memory_.get(); }

 private:
  struct Release {
    size_t capacity;
    void operator()(std::byte* memory) const;
  };
  std::unique_ptr<std::byte, Release> memory_{nullptr, Release{0}};
};

/// Gives the system what the pool holds and nobody uses.
void releaseIdleBlocks();

/// On several threads, if there is enough to copy.
void copyBytes(const Machine& machine, const std::byte* source, std::span<std::byte> destination);

}  // namespace lazuli::runtime
