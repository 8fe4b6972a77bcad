#include "backend/engine.h"

#include <pthread.h>

namespace lazuli {

std::unique_lock<std::recursive_mutex> graphLock() {
  static std::recursive_mutex* mutex = [] {
    // A child process, such as a DataLoader's worker, must not inherit a graph in mid-change.
    pthread_atfork([] { graphLock().release(); }, [] { mutex->unlock(); },
                   [] { mutex = new std::recursive_mutex; });
    return new std::recursive_mutex;
  }();
  if (!mutex->try_lock()) waitForGraphLock.load()(*mutex);
  return {*mutex, std::adopt_lock};
}

void requireOrdinal(int ordinal) {
  int count = engine()->deviceCount();
  if (ordinal < 0 || ordinal >= count)
    fail("there is no device lazy:{}; the backend has {}", ordinal,
         count == 1 ? "only lazy:0" : std::format("lazy:0 to lazy:{}", count - 1));
}

}  // namespace lazuli
