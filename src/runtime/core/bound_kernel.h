#pragma once

#include <bit>

#include "runtime/core/binder.h"

namespace lazuli::runtime {

/// A generated kernel with the addresses of one run.
struct KernelCall {
  void operator()(int64_t begin, int64_t end) const {
    function(pointers.data(), parameters, begin, end);
  }

  KernelFunction* function = nullptr;
  std::vector<std::byte*> pointers;
  const int64_t* parameters = nullptr;
};

/// A generated kernel for known sizes.
class BoundKernel {
 public:
  BoundKernel(const KernelLaunch& launch, Binder& binder)
      : function_(binder.kernel(launch.kernel)), parameters_(binder.evaluate(launch.parameters)) {
    for (auto [slot, offset] : launch.pointers)
      addresses_.push_back({slot, binder.evaluate(offset)});
  }

  KernelCall in(const Frame& frame) const {
    KernelCall call{function_, std::vector<std::byte*>(addresses_.size()), parameters_.data()};
    for (size_t i = 0; i < addresses_.size(); ++i) call.pointers[i] = addresses_[i].in(frame);
    return call;
  }

 private:
  KernelFunction* function_;
  Ints parameters_;
  std::vector<Address> addresses_;
};

/// An epilogue with the addresses of one run. By default it does nothing.
struct EpilogueCall {
  void operator()(Span someRows, Span columns) const {
    if (!kernel.function) return;
    int shift = std::countr_zero(uint64_t(width));
    for (int64_t block = columns.begin >> shift; block < columns.end >> shift; ++block)
      kernel(block * rows + firstRow + someRows.begin, block * rows + firstRow + someRows.end);
  }

  KernelCall kernel;
  int64_t rows = 0, width = 1, firstRow = 0;
};

/// An `Epilogue`, or none, for a result with a known number of rows.
class BoundEpilogue {
 public:
  BoundEpilogue(const std::optional<Epilogue>& epilogue, Binder& binder, int64_t rows)
      : rows_(rows), items_(binder.items), width_(epilogue ? epilogue->width : 1) {
    if (epilogue) kernel_.emplace(epilogue->launch, binder);
  }

  EpilogueCall in(const Frame& frame) const {
    return {kernel_ ? kernel_->in(frame) : KernelCall(), rows_ * items_, width_,
            rows_ * frame.item};
  }

 private:
  std::optional<BoundKernel> kernel_;
  int64_t rows_, items_, width_;
};

}  // namespace lazuli::runtime
