#pragma once

#include "runtime/gemm/micro_kernel.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime {

/// In one burst, which suits a range that is short or is needed at once.
inline void fetchNow(const PrefetchRange& range) {
  constexpr int64_t kLine = kAlignment / sizeof(float);
  for (int64_t run = 0; run < range.runs; ++run)
    for (int64_t at = 0; at < range.length; at += kLine)
      __builtin_prefetch(range.start + run * range.stride + at, 0, 2);
}

/// Spreads the fetching of `PrefetchRange` memory evenly over a number of touches. In bursts it
/// would take all the buffers through which the cache is filled, and stall the arithmetic.
class Prefetcher {
 public:
  Prefetcher(const PrefetchRange& upcoming, const float* otherwise, int64_t touches)
      : at_(reinterpret_cast<const char*>(upcoming.start ? upcoming.start : otherwise)),
        length_(upcoming.length * 4),
        left_(length_),
        gap_(upcoming.stride * 4 - length_),
        pace_(std::min<int64_t>(divideCeil(length_ * upcoming.runs, touches + 1), kAlignment)) {}

  bool isIdle() const { return pace_ == 0; }

  void touch() {
    __builtin_prefetch(at_, 0, 2);
    at_ += pace_;
    if ((left_ -= pace_) < 0) [[unlikely]] {
      asm volatile("");  // keeps this a branch, which takes fewer registers
      at_ += gap_;
      left_ += length_;
    }
  }

 private:
  const char* at_;
  int64_t length_, left_, gap_, pace_;
};

}  // namespace lazuli::runtime
