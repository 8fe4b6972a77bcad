// The threads of a run. Beside PyTorch they are OpenMP's (`runtime/openmp/`), so that the two do
// not fight for the cores. Without it they are a session's own (`runtime/standalone/`).
#pragma once

namespace lazuli::runtime {

/// Refers to a function of a thread's number and the number of threads.
class TeamTask {
 public:
  TeamTask() = default;
  template <typename Body>
  explicit TeamTask(const Body* body)
      : body_(body), call_([](const void* erased, int thread, int count) {
          (*static_cast<const Body*>(erased))(thread, count);
        }) {}

  void operator()(int thread, int count) const { call_(body_, thread, count); }

 private:
  const void* body_ = nullptr;
  void (*call_)(const void*, int, int) = nullptr;
};

/// Runs the task on at most `threads` of a team of `teamSize`, and waits for them.
void runOnTeam(int teamSize, int threads, TeamTask task);

/// Then further work stays on this thread.
bool isInsideTeam();

}  // namespace lazuli::runtime
