#pragma once

#include <list>

#include "cpu/loop_nest.h"
#include "runtime/program.h"

namespace lazuli::cpu {

/// Collects kernels and library calls in an order that can run, fusing kernels as they come, and
/// turns them into a program.
class Schedule {
 public:
  explicit Schedule(bool optimize) : optimize_(optimize) {}

  int addSlot(runtime::Slot slot);
  runtime::Slot& slot(int number) { return program_.slots[number]; }
  int addPreparation(runtime::Preparation preparation);

  /// A kernel that writes only part of a slot, or updates it, must not be `fusable`.
  void addKernel(Kernel kernel, bool fusable);
  void addCall(runtime::Step step, std::vector<int> reads, int written);
  /// A step that can fail.
  void addCheck(runtime::Step step, std::vector<int> reads, std::vector<int> writes = {});

  /// `donors` gives, for each output, the slot of the input that it may overwrite, or -1.
  runtime::Program finish(const std::vector<int>& donors) &&;

 private:
  struct Entry {
    std::optional<Kernel> kernel;
    runtime::Step step;
    std::vector<int> reads, writes;
    bool fusable = false, canFail = false;
    bool consumed = false;  ///< A later entry reads what it writes.
    int64_t position = 0;   ///< Increases along the list.
  };
  using Entries = std::list<Entry>;
  using Link = std::optional<Entries::iterator>;

  static Entry entryOf(Kernel kernel);
  void append(Entry entry);
  void connect(Entries::iterator entry, const Entry& added);
  bool joinInto(Entries::iterator host, const Entry& entry);
  /// Drops what nothing reads, and makes the kernels nests. Those that are cut get combiners.
  std::vector<std::pair<Entry, std::optional<LoopNest>>> finalize();

  bool optimize_;
  runtime::Program program_;
  Entries entries_;
  std::vector<Link> writer_, lastReader_;  // by slot
  int64_t positions_ = 0;
};

}  // namespace lazuli::cpu
