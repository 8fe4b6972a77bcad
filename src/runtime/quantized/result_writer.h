#pragma once

#include "runtime/core/bound_kernel.h"
#include "runtime/gemm/matrix.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime {

/// Says where one thread puts a piece of a contraction's sums, and then runs the epilogue on it. If
/// only that reads them, each piece goes to the same scratch memory, which stays in the cache.
class ResultWriter {
 public:
  ResultWriter(Matrix result, EpilogueCall epilogue, Matrix scratch)
      : result_(result), scratch_(scratch), epilogue_(std::move(epilogue)) {
    const auto& pointers = epilogue_.kernel.pointers;
    pointer_ =
        std::ranges::find(pointers, reinterpret_cast<std::byte*>(result.data)) - pointers.begin();
  }

  Matrix sumsOf(Span rows, Span columns) const {
    return scratch_.down ? scratch_ : result_.from(rows.begin, columns.begin);
  }
  void finish(Span rows, Span columns) {
    if (scratch_.down)
      epilogue_.kernel.pointers[pointer_] =
          reinterpret_cast<std::byte*>(&scratch_.at(-rows.begin, -columns.begin));
    epilogue_(rows, columns);
  }

 private:
  Matrix result_, scratch_;
  EpilogueCall epilogue_;
  ptrdiff_t pointer_;
};

/// Of a thread that takes items of work, each a block of rows by a strip of columns.
struct alignas(kAlignment) ThreadProgress {
  int64_t converted = -1;  ///< The block that its scratch memory holds.
  std::optional<ResultWriter> writer;
};

/// Whether so many large items leave the threads almost equal shares.
inline bool isBalanced(const Machine& machine, int64_t items) {
  return items % machine.threads == 0 || items >= int64_t(16) * machine.threads;
}

/// A contraction's result and its epilogue, for known sizes.
class BoundResult {
 public:
  BoundResult(const QuantizedContraction& step, Binder& binder, int64_t rows)
      : address_(binder.address(step.result)),
        columns_(binder.evaluate(step.result.shape[1])),
        scratchStride_(step.epilogue ? step.epilogue->scratchStride : 0),
        epilogue_(step.epilogue, binder, rows) {}

  /// Of a thread whose pieces have at most so many rows.
  size_t scratchBytes(int64_t rows) const { return aligned(rows * scratchStride_ * sizeof(float)); }

  ResultWriter writer(const Frame& frame, std::byte* scratch) const {
    return {{elementsAt<float>(address_, frame), columns_, 1},
            epilogue_.in(frame),
            {reinterpret_cast<float*>(scratch), scratchStride_, 1}};
  }

 private:
  Address address_;
  int64_t columns_, scratchStride_;
  BoundEpilogue epilogue_;
};

}  // namespace lazuli::runtime
