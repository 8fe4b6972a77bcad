// What hand-written steps share.

#pragma once

#include <omp.h>

#include <atomic>

#include "runtime/step.h"

namespace lazuli::runtime {

/// `make(T())`, where T is the C++ type of float32 or float64.
Step forFloat(DType dtype, const auto& make) {
  return dtype == DType::Float64 ? Step(make(double())) : Step(make(float()));
}

/// The same for any dtype but those of half precision.
Step forNumber(DType dtype, const auto& make) {
  switch (dtype) {
    case DType::Bool: return make(bool());
    case DType::UInt8: return make(uint8_t());
    case DType::Int8: return make(int8_t());
    case DType::Int16: return make(int16_t());
    case DType::Int32: return make(int32_t());
    case DType::Int64: return make(int64_t());
    default: return forFloat(dtype, make);
  }
}

template <typename T>
T* elementsAt(const Binding::Address& address, const Frame& frame) {
  return reinterpret_cast<T*>(address.in(frame));
}

/// A function of two arrays of floats, as `Packing` wants it.
auto asBytes(auto function) {
  return [function](std::byte* first, std::byte* second) {
    function(reinterpret_cast<float*>(first), reinterpret_cast<float*>(second));
  };
}

inline int64_t piecesOf(int64_t whole, int64_t piece) { return (whole + piece - 1) / piece; }

struct Span {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  /// One of `count` parts that are as equal as they can be.
  Span share(int64_t number, int64_t count) const {
    return {begin + size() * number / count, begin + size() * (number + 1) / count};
  }
};

/// Below this many scalar operations, waking another thread costs more than it saves.
inline constexpr int64_t kWorkPerThread = 1 << 16;

/// The threads that are worth using on independent items.
inline int threadsFor(int64_t items, int64_t work) {
  return int(std::max<int64_t>(
      std::min<int64_t>({omp_get_max_threads(), items, work / kWorkPerThread}), 1));
}

/// Calls `body(thread, begin, end)` for a share of the items on each of at most `threads` threads.
void shareOut(int threads, int64_t items, const auto& body) {
  if (threads == 1) return body(0, 0, items);
  // The whole team, since OpenMP runtimes are slow to change its size.
#pragma omp parallel
  if (int thread = omp_get_thread_num(), count = std::min(threads, omp_get_num_threads());
      thread < count)
    body(thread, items * thread / count, items * (thread + 1) / count);
}

/// Calls `body(thread, item)` for each item. A thread that has done its share helps with the
/// others', since cores are not equally fast: some are smaller, or have other work.
void takeTurns(int threads, int64_t items, const auto& body) {
  struct alignas(64) Cursor {
    std::atomic<int64_t> taken = 0;
  };
  std::vector<Cursor> cursors(threads);
  shareOut(threads, threads, [&](int thread, int64_t, int64_t) {
    for (int i = 0; i < threads; ++i) {
      int owner = (thread + i) % threads;
      Span share = Span{0, items}.share(owner, threads);
      for (int64_t item; (item = share.begin + cursors[owner].taken++) < share.end;)
        body(thread, item);
    }
  });
}

}  // namespace lazuli::runtime
