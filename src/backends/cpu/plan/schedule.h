#pragma once

#include <list>

#include "backends/cpu/plan/entry.h"

namespace lazuli::cpu {

/// Collects kernels and other steps in an order that can run, fusing kernels as they come, and
/// turns them into a plan.
class Schedule {
 public:
  Schedule(runtime::InstructionSet isa, bool optimize) : optimize_(optimize), plan_{isa} {}

  int addSlot(runtime::Slot slot);
  runtime::Slot& slot(int number) { return plan_.slots[number]; }
  int addPreparation(runtime::Preparation preparation, Size bytes);

  int addSubplan(runtime::Plan subplan);

  /// For all that is added from now on.
  void setProvenance(runtime::Provenance provenance) { provenance_ = std::move(provenance); }
  /// A kernel that writes only part of a slot, or updates it, must not be `fusable`.
  void addKernel(Kernel kernel, bool fusable);
  void addAction(runtime::Action action, std::vector<int> reads, std::vector<int> writes);
  void addMatmul(const runtime::Matmul& matmul);
  void addConvolution(runtime::Convolution conv);
  void addQuantized(const runtime::QuantizedContraction& step);

  /// `donors` gives, for each output, the slot of the input that it may overwrite, or -1.
  runtime::Plan finish(const std::vector<int>& donors, KernelList& kernels) &&;

 private:
  struct Placed : Entry {
    bool consumed = false;  ///< A later entry reads what it writes.
    int64_t position = 0;   ///< Increases along the list.
  };
  using Entries = std::list<Placed>;
  using Link = std::optional<Entries::iterator>;

  void append(Entry entry);
  void connect(Entries::iterator entry, const Entry& added);
  bool joinInto(Entries::iterator host, const Entry& entry);
  /// The entries, without the stores and kernels that nothing needs.
  std::vector<Entry> takeLiveEntries();
  /// Gives each kernel its nest. Those that are cut are followed by their combiners.
  std::vector<Entry> nested(std::vector<Entry> entries);

  bool optimize_;
  runtime::Plan plan_;
  Entries entries_;
  runtime::Provenance provenance_;
  std::vector<Link> writer_, lastReader_;  // by slot
  int64_t positions_ = 0;
};

}  // namespace lazuli::cpu
