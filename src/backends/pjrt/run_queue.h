#pragma once

#include <deque>
#include <future>

#include "backends/pjrt/client.h"

namespace lazuli::pjrt {

/// The runs that one device has been given, and that nobody has waited for. Their time on it goes
/// to the counter `DeviceMicroseconds`.
class RunQueue {
 public:
  explicit RunQueue(const Client& client) : client_(&client) {}

  /// For a run that was launched at the time `begin`.
  void add(PJRT_Event* completion, int64_t begin);
  /// Waits until at most so many are unfinished. Throws if one has failed.
  void shortenTo(size_t length);

 private:
  struct Run {
    std::shared_ptr<PJRT_Event> completion;
    int64_t begin;
    std::future<int64_t> end;
  };

  const Client* client_;
  std::deque<Run> runs_;
  int64_t lastEnd_ = 0;
};

}  // namespace lazuli::pjrt
