#include "backend/engine.h"

#include <pthread.h>

namespace lazuli {

std::unique_lock<std::recursive_mutex> graphLock() {
  static std::recursive_mutex* mutex = [] {
    // A child process, such as a DataLoader's worker, must not inherit a graph in mid-change.
    pthread_atfork([] { mutex->lock(); }, [] { mutex->unlock(); },
                   [] { mutex = new std::recursive_mutex; });
    return new std::recursive_mutex;
  }();
  return std::unique_lock(*mutex);
}

GraphCache*& engine() {
  static GraphCache* current = nullptr;
  return current;
}

}  // namespace lazuli
