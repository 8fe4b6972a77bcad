#pragma once

#include "runtime/file/container.h"
#include "runtime/file/description.h"
#include "runtime/platform/host.h"
#include "runtime/run/loaded_plan.h"

namespace lazuli::runtime::file {

/// A loaded file. Any number of threads may use it at once.
class Model {
 public:
  /// Throws `FileError`. It runs none of the file's code, and reads none of its weights.
  explicit Model(Mapping file);

  /// Throws `FileError` if the weights are damaged.
  void verify() const;

  /// Its stages' plans have moved to `plansOf`.
  const Description& description() const { return description_; }
  InstructionSet isa() const { return isa_; }
  const std::shared_ptr<HostBuffer>& constant(int number) const { return constants_[number]; }

  using Plans = std::vector<std::unique_ptr<LoadedPlan>>;
  /// Those for this processor.
  const Plans& plansOf(const Stage& stage) const { return plans_.at(&stage); }

 private:
  void load();
  std::shared_ptr<std::byte> loadCode() const;
  std::shared_ptr<HostBuffer> loadConstant(const Constant& constant) const;

  Mapping file_;
  Parts parts_;
  Description description_;
  InstructionSet isa_;
  std::vector<std::shared_ptr<HostBuffer>> constants_;
  std::map<const Stage*, Plans> plans_;
};

}  // namespace lazuli::runtime::file
