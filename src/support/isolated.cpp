#include "support/isolated.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <fstream>
#include <span>

#include "support/error.h"

namespace lazuli {
namespace {

/// What comes through the pipe is parts, each after its header. The last one says how the work
/// ended, because the exit status is not ours to rely on: the program may reap children itself.
struct PartHeader {
  enum Kind : uint64_t {
    Data,
    Success,
    Failure
  } kind;  // NOLINT(performance-enum-size): no padding
  uint64_t size;
};

void sendBytes(int pipe, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    ssize_t written = write(pipe, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) _exit(1);
    if (written > 0) bytes = bytes.subspan(written);
  }
}

void sendPart(int pipe, PartHeader::Kind kind, std::string_view part) {
  PartHeader header{kind, part.size()};
  sendBytes(pipe, std::as_bytes(std::span(&header, 1)));
  sendBytes(pipe, std::as_bytes(std::span(part)));
}

void setSoftLimit(int resource, rlim_t amount) {
  rlimit limit{};
  getrlimit(resource, &limit);
  limit.rlim_cur = std::min(amount, limit.rlim_max);
  setrlimit(resource, &limit);
}

void confineChild(const Isolation& isolation) {
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  std::signal(SIGINT, SIG_IGN);  // The parent decides what Ctrl-C means.
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  prctl(PR_SET_DUMPABLE, 0);
  setSoftLimit(RLIMIT_CORE, 0);
  if (!isolation.keepsStderr) dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  if (isolation.bytes) allowMoreMemory(isolation.bytes);
  if (!isolation.seconds) return;
  setSoftLimit(RLIMIT_CPU, isolation.seconds);
  // Waiting for a lock that another thread held at the fork would take none of that time.
  constexpr int64_t kBusiestMachine = 20;
  alarm(unsigned(kBusiestMachine * isolation.seconds));
}

[[noreturn]] void serveParent(int pipe, const Isolation& isolation,
                              const std::function<Answer()>& work) noexcept {
  // If the program has closed its standard streams, the pipe may have the number of one.
  pipe = fcntl(pipe, F_DUPFD, STDERR_FILENO + 1);
  try {
    confineChild(isolation);
    for (const std::string& part : work()) sendPart(pipe, PartHeader::Data, part);
    sendPart(pipe, PartHeader::Success, "");
  } catch (const std::bad_alloc&) {
    sendPart(pipe, PartHeader::Failure, isolation.task + " ran out of memory");
  } catch (const std::exception& error) {
    sendPart(pipe, PartHeader::Failure, error.what());
  }
  _exit(0);
}

class ChildProcess {
 public:
  ChildProcess(const Isolation& isolation, const std::function<Answer()>& work) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      fail("{} needs a pipe: {}", isolation.task, std::strerror(errno));
    id_ = fork();
    if (id_ == 0) serveParent(ends[1], isolation, work);
    int cause = errno;
    close(ends[1]);
    pipe_ = ends[0];
    if (id_ > 0) return;
    close(pipe_);
    fail("{} needs a process: {}", isolation.task, std::strerror(cause));
  }

  ~ChildProcess() {
    close(pipe_);
    if (hasEnded(WNOHANG)) return;
    kill(id_, SIGKILL);
    hasEnded(0);
  }

  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  /// False if the child ended first.
  bool receive(std::span<std::byte> bytes) {
    while (!bytes.empty()) {
      if (!awaitData()) return false;
      ssize_t count = read(pipe_, bytes.data(), bytes.size());
      if (count == 0 || (count < 0 && errno != EINTR)) return false;
      if (count > 0) bytes = bytes.subspan(count);
    }
    return true;
  }

  /// The signal that ended it, or 0 if none is known.
  int fatalSignal() {
    hasEnded(0);
    return WIFSIGNALED(status_) ? WTERMSIG(status_) : 0;
  }

 private:
  /// The pipe need not close when the child ends, since another thread's fork may hold it too.
  bool awaitData() {
    constexpr int kMilliseconds = 50;
    for (bool wasOver = false;; wasOver = hasEnded(WNOHANG)) {
      pollfd request{pipe_, POLLIN, 0};
      if (poll(&request, 1, kMilliseconds) > 0) return true;
      checkForInterrupt();
      if (wasOver) return false;
    }
  }

  bool hasEnded(int options) {
    while (!isReaped_) {
      pid_t ended = waitpid(id_, &status_, options);
      if (ended == 0) return false;
      isReaped_ = ended > 0 || errno != EINTR;
    }
    return true;
  }

  pid_t id_;
  int pipe_;
  int status_ = 0;
  bool isReaped_ = false;
};

}  // namespace

void (*checkForInterrupt)() = [] {};

void allowMoreMemory(size_t bytes) {
  static const rlim_t usersLimit = [] {
    rlimit limit{};
    getrlimit(RLIMIT_AS, &limit);
    return limit.rlim_cur;
  }();
  if (size_t pages = 0; std::ifstream("/proc/self/statm") >> pages)
    setSoftLimit(RLIMIT_AS, std::min<rlim_t>(usersLimit, pages * getpagesize() + bytes));
}

Answer runIsolated(const Isolation& isolation, const std::function<Answer()>& work) {
  ChildProcess child(isolation, work);
  Answer answer;
  for (PartHeader header{}; child.receive(std::as_writable_bytes(std::span(&header, 1)));) {
    std::string part(header.size, '\0');
    if (!child.receive(std::as_writable_bytes(std::span(part)))) break;
    if (header.kind == PartHeader::Success) return answer;
    if (header.kind == PartHeader::Failure) throw Error(part);
    answer.push_back(std::move(part));
  }
  int signal = child.fatalSignal();
  require(!isolation.seconds || (signal != SIGXCPU && signal != SIGALRM),
          "{} takes more than {} seconds", isolation.task, isolation.seconds);
  require(signal != SIGKILL, "{} was killed, perhaps for lack of memory", isolation.task);
  fail("{} failed{}: {}", isolation.task, signal ? std::format(" ({})", strsignal(signal)) : "",
       isolation.likelyCause);
}

}  // namespace lazuli
