#pragma once

#include <lazuli/runtime.h>

#include <deque>

#include "runtime/file/model.h"

namespace lazuli::runtime {

/// A model's description in the structs of the C interface, which point into the model.
class DescribedModel {
 public:
  explicit DescribedModel(const file::Model& model);
  DescribedModel(const DescribedModel&) = delete;
  DescribedModel& operator=(const DescribedModel&) = delete;

  const lazuli_description& whole() const { return whole_; }

 private:
  lazuli_port describe(const file::Port& port, bool isUpdated);

  std::deque<std::vector<const char*>> sizeNames_;
  std::deque<std::vector<lazuli_port>> ports_;
  std::vector<lazuli_function> functions_;
  lazuli_description whole_;
};

}  // namespace lazuli::runtime
