#include <algorithm>
#include <bit>
#include <cmath>

#include "runtime/steps/bind.h"
#include "runtime/steps/typed_step.h"

namespace lazuli::runtime {
namespace {

/// A key and a position. No two are equal, so any sort of them is stable.
using Entry = std::pair<int64_t, int64_t>;

/// An integer that sorts as `value` should.
template <typename T>
int64_t keyOf(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return highestInteger(DType::Int64);
    auto magnitude = std::bit_cast<int64_t>(double(std::abs(value)));
    return value < 0 ? -magnitude : magnitude;
  } else {
    return value;
  }
}

void writeFirst(std::span<Entry> entries, std::span<int64_t> positions) {
  auto last = entries.begin() + std::ssize(positions);
  std::nth_element(entries.begin(), last, entries.end());
  std::sort(entries.begin(), last);
  std::transform(entries.begin(), last, positions.begin(),
                 [](Entry entry) { return entry.second; });
}

}  // namespace

Task bindStep(const Argsort& step, Binder& binder) {
  const View &input = step.input, &result = step.result;
  const bool descending = step.descending;
  const Machine& machine = binder.machine;
  return forNumber(input.dtype, [&]<typename T>(T) {
    int64_t length = binder.evaluate(input.shape.back()),
            count = binder.evaluate(result.shape.back()),
            rows = count ? binder.evaluate(numel(result.shape)) / count : 0;
    int threads = binder.useThreads(threadsFor(machine, rows, 64 * rows * length));
    binder.needScratch(threads * length * sizeof(Entry));
    return [=, from = binder.address(input), to = binder.address(result)](const Frame& frame) {
      parallelFor(machine, threads, rows, [&](int thread, int64_t begin, int64_t end) {
        std::span entries(reinterpret_cast<Entry*>(frame.scratch) + thread * length, length);
        for (int64_t row = begin; row < end; ++row) {
          const T* values = elementsAt<T>(from, frame) + row * length;
          for (int64_t i = 0; i < length; ++i)
            entries[i] = {descending ? ~keyOf(values[i]) : keyOf(values[i]), i};
          writeFirst(entries, {elementsAt<int64_t>(to, frame) + row * count, size_t(count)});
        }
      });
    };
  });
}

}  // namespace lazuli::runtime
