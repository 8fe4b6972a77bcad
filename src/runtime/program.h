#pragma once

#include "runtime/buffer.h"
#include "runtime/step.h"

namespace lazuli::runtime {

class Program;

/// A piece of memory that steps refer to by number.
struct Slot {
  enum Kind : uint8_t {
    Input,      ///< Input number `index`.
    Output,     ///< Output number `index`.
    Prepared,   ///< The result of preparation number `index`.
    Temporary,  ///< In the arena, from step `first` to step `last`.
    Unused,
  } kind;
  Size bytes;
  int index = -1;
  int first = 0, last = 0;  ///< The steps that use it. `first` is -1 if none does.
  /// The slot whose memory this one takes over, or -1.
  int reuses = -1;
  /// An input that nobody reads after this program.
  bool isSpent = false;
};

/// Work on inputs that rarely change. Its result is kept until one of them does.
struct Preparation {
  Hash recipe;
  std::vector<int> inputs;           ///< The result is kept with the first.
  std::shared_ptr<Program> program;  ///< Null if the result is the first input, perhaps packed.
};

/// Where a step comes from.
struct Origin {
  std::string name, line;
};

struct Call {
  Step step;
  Origin origin;
  Size bytes;  ///< That it reads and writes.
};

struct Input {
  std::shared_ptr<Buffer> buffer;  ///< Null for a scalar.
  std::byte* scalar = nullptr;
};

/// A flat list of steps over numbered slots. It runs on one thread at a time.
class Program {
 public:
  std::vector<std::shared_ptr<Buffer>> run(std::span<const Input> inputs,
                                           std::span<const int64_t> symbols,
                                           Statistics& statistics);

  std::vector<Slot> slots;
  std::vector<Call> calls;
  std::vector<Preparation> preparations;
  int outputCount = 0;

 private:
  /// The program for one value of each symbol and one number of threads.
  struct Instance {
    std::vector<Task> tasks;
    std::vector<Cost> costs;
    std::map<int, std::optional<Packing>> packings;
    std::vector<size_t> offsets;  ///< In the arena, by slot.
    size_t scratchOffset = 0, arenaBytes = 0;
    /// For each step, the slots that it is the first and the last to use, and its scratch memory.
    struct Needs {
      std::vector<int> first, last;
      size_t scratchBytes = 0;
    };
    std::vector<Needs> needs;
    /// What is saved if the results get their memory as they are written, not all at the start.
    int64_t savedByWaiting = 0;
  };
  static constexpr size_t kInstancesKept = 64;

  class Run;

  int64_t savedByWaiting(const Instance& instance, std::span<const int64_t> symbols) const;
  Instance& instantiate(std::span<const int64_t> symbols, bool areWeightsBorrowed);

  LruCache<Ints, Instance> instances_{kInstancesKept};
};

}  // namespace lazuli::runtime
