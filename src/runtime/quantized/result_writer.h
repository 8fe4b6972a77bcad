#pragma once

#include "runtime/core/bound_kernel.h"
#include "runtime/gemm/matrix.h"

namespace lazuli::runtime {

/// Says where one thread puts a piece of a contraction's sums, and then runs the epilogue on it. If
/// only that reads them, each piece goes to the same place, which stays in the cache.
class ResultWriter {
 public:
  /// `place` is the first of the thread's own rows, if it is to use them for all pieces.
  ResultWriter(Matrix result, EpilogueCall epilogue, std::optional<int64_t> place)
      : result_(result), epilogue_(std::move(epilogue)), place_(place) {
    const auto& pointers = epilogue_.kernel.pointers;
    pointer_ =
        std::ranges::find(pointers, reinterpret_cast<std::byte*>(result.data)) - pointers.begin();
  }

  Matrix sumsOf(Span rows, Span columns) const {
    return place_ ? result_.from(*place_, 0) : result_.from(rows.begin, columns.begin);
  }
  void finish(Span rows, Span columns) {
    if (place_)
      epilogue_.kernel.pointers[pointer_] =
          reinterpret_cast<std::byte*>(&result_.at(*place_ - rows.begin, -columns.begin));
    epilogue_(rows, columns);
  }

 private:
  Matrix result_;
  EpilogueCall epilogue_;
  std::optional<int64_t> place_;
  ptrdiff_t pointer_;
};

/// A contraction's result and its epilogue, for known sizes.
class BoundResult {
 public:
  BoundResult(const QuantizedContraction& step, Binder& binder, int64_t rows)
      : address_(binder.address(step.result)),
        rows_(rows),
        columns_(binder.evaluate(step.result.shape[1])),
        epilogue_(step.epilogue, binder, rows),
        isTransient_(step.epilogue && step.epilogue->isOnlyReader) {}

  /// One for each thread, whose pieces have at most so many rows.
  std::vector<ResultWriter> writers(const Frame& frame, int threads, int64_t mostRows) const {
    const bool reusesPlaces = isTransient_ && threads * mostRows <= rows_;
    std::vector<ResultWriter> all;
    all.reserve(threads);
    for (int thread = 0; thread < threads; ++thread)
      all.emplace_back(Matrix{elementsAt<float>(address_, frame), columns_, 1}, epilogue_.in(frame),
                       reusesPlaces ? std::optional(thread * mostRows) : std::nullopt);
    return all;
  }

 private:
  Address address_;
  int64_t rows_, columns_;
  BoundEpilogue epilogue_;
  bool isTransient_;
};

}  // namespace lazuli::runtime
