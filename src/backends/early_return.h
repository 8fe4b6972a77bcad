#pragma once

namespace lazuli {

/// While one exists, this thread has a use for each result of a run as soon as that is ready. A
/// backend should then return before the run ends, even if that takes more memory.
class EarlyReturn {
 public:
  EarlyReturn();
  ~EarlyReturn();
  EarlyReturn(const EarlyReturn&) = delete;
  EarlyReturn& operator=(const EarlyReturn&) = delete;

  static bool isWanted();
};

}  // namespace lazuli
