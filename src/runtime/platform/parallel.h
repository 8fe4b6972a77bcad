// Loops whose items run on several threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "runtime/platform/machine.h"
#include "runtime/platform/team.h"

namespace lazuli::runtime {

inline int64_t divideCeil(int64_t whole, int64_t piece) { return (whole + piece - 1) / piece; }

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

/// The threads that are worth using on independent items. They are woken together, so the further
/// ones cost far less than the second.
inline int threadsFor(const Machine& machine, int64_t items, int64_t work) {
  constexpr int64_t kWorkPerFurtherThread = kWorkPerThread / 16;
  if (work < 2 * kWorkPerThread) return 1;
  return int(std::max<int64_t>(
      std::min<int64_t>({machine.threads, items, work / kWorkPerFurtherThread}), 1));
}

/// The share of their time that threads work, on so many equal items.
inline double busyShare(int64_t items, int threads) {
  return items ? double(items) / double(divideCeil(items, threads) * threads) : 1;
}

/// Cutting work finer than this needs costs more than it gains.
inline constexpr double kBusyEnough = 0.89;

/// Whether this many equal pieces of work keep all threads busy.
inline bool balancesWell(const Machine& machine, int64_t items) {
  return items % machine.threads == 0 || items >= 4 * machine.threads;
}

/// Calls `body(thread, begin, end)` for a share of the items on each of at most `threads` threads.
void parallelFor(const Machine& machine, int threads, int64_t items, const auto& body) {
  if (threads == 1) return body(0, 0, items);
  auto share = [&](int thread, int count) {
    body(thread, items * thread / count, items * (thread + 1) / count);
  };
  runOnTeam(machine.threads, threads, TeamTask(&share));
}

/// Calls `body(thread, item)` for each item. A thread that has done its share steals from the
/// others', since cores are not equally fast: some are smaller, or have other work.
void parallelForStealing(const Machine& machine, int threads, int64_t items, const auto& body) {
  struct alignas(64) Cursor {
    std::atomic<int64_t> taken = 0;
  };
  std::vector<Cursor> cursors(threads);
  parallelFor(machine, threads, threads, [&](int thread, int64_t, int64_t) {
    for (int i = 0; i < threads; ++i) {
      int owner = (thread + i) % threads;
      Span share = Span{0, items}.share(owner, threads);
      for (int64_t item; (item = share.begin + cursors[owner].taken++) < share.end;)
        body(thread, item);
    }
  });
}

}  // namespace lazuli::runtime
