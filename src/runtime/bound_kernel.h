#pragma once

#include <bit>

#include "runtime/steps.h"
#include "runtime/typed_step.h"

namespace lazuli::runtime {

/// A generated kernel for known sizes.
class BoundKernel {
 public:
  BoundKernel(const KernelLaunch& launch, const Binding& binding)
      : function_(launch.function.get()),
        parameters_(evaluate(launch.parameters, binding.symbols)),
        pointers_(launch.pointers.size()) {
    for (auto [slot, offset] : launch.pointers)
      addresses_.push_back({slot, offset.evaluate(binding.symbols)});
  }

  void enter(const Frame& frame) {
    for (size_t i = 0; i < addresses_.size(); ++i) pointers_[i] = addresses_[i].in(frame);
  }
  void operator()(int64_t begin, int64_t end) const {
    function_(pointers_.data(), parameters_.data(), begin, end);
  }

 private:
  KernelFunction* function_;
  Ints parameters_;
  std::vector<Binding::Address> addresses_;
  std::vector<std::byte*> pointers_;
};

/// An `Epilogue`, or none, for a result with a known number of rows.
class BoundEpilogue {
 public:
  BoundEpilogue() = default;
  BoundEpilogue(const std::optional<Epilogue>& epilogue, const Binding& binding, int64_t rows)
      : rows_(rows), width_(epilogue ? epilogue->width : 1) {
    if (epilogue) kernel_.emplace(epilogue->launch, binding);
  }

  void enter(const Frame& frame) {
    if (kernel_) kernel_->enter(frame);
  }
  void operator()(Span rows, Span columns) const {
    if (!kernel_) return;
    int shift = std::countr_zero(uint64_t(width_));
    for (int64_t block = columns.begin >> shift; block < columns.end >> shift; ++block)
      (*kernel_)(block* rows_ + rows.begin, block * rows_ + rows.end);
  }

 private:
  std::optional<BoundKernel> kernel_;
  int64_t rows_ = 0, width_ = 1;
};

}  // namespace lazuli::runtime
