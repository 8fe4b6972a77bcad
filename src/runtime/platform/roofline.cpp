#include "runtime/platform/roofline.h"

#include <algorithm>
#include <array>

#include "observe/timeline.h"
#include "runtime/platform/memory.h"
#include "runtime/platform/parallel.h"
#include "runtime/platform/simd.h"

namespace lazuli::runtime {
namespace {

/// The best of a few tries, in items for each second.
double bestRate(const Machine& machine, int64_t items, const auto& body) {
  double best = 0;
  for (int i = 0; i < 6; ++i) {
    int64_t begin = timeline::now();
    parallelFor(machine, machine.threads, items, [&](int, int64_t first, int64_t last) {
      vectorized(machine.isa, [&]<typename V>() { body.template operator()<V>(first, last); });
    });
    best = std::max(best, 1e9 * double(items) / double(timeline::now() - begin));
  }
  return best;
}

}  // namespace

Roofline measureRoofline(const Machine& machine) {
  constexpr int kChains = 12;
  constexpr int64_t kRounds = 1 << 22, kLines = 1 << 22, kLine = 16;
  double rounds =
      bestRate(machine, kRounds * machine.threads, []<typename V>(int64_t begin, int64_t end) {
        std::array<V, kChains> chains;
        for (int i = 0; i < kChains; ++i) chains[i] = V{} + float(i);
        for (; begin < end; ++begin)
#pragma GCC unroll 12
          for (V& chain : chains) chain = chain * 0.5F + 0.25F;
        for (V chain : chains) [[maybe_unused]]
          volatile float kept = chain[0] + chain[kLanes<V> - 1];
      });

  Block block(kLines * kLine * sizeof(float));
  auto* numbers = reinterpret_cast<float*>(block.data());
  std::fill_n(numbers, kLines * kLine, 0.0F);
  double lines = bestRate(machine, kLines, [=]<typename V>(int64_t begin, int64_t end) {
    for (float* at = numbers + begin * kLine; at < numbers + end * kLine; at += kLanes<V>)
      store(at, load<V>(at) + 1.0F);
  });
  return {rounds * kChains * 2 * machine.lanes(), lines * 2 * kLine * sizeof(float)};
}

}  // namespace lazuli::runtime
