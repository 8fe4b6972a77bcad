// How each kind of step runs.
#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

inline Task inTurn(std::vector<Task> tasks) {
  return [tasks = std::move(tasks)](const Frame& frame) {
    for (const Task& task : tasks) task(frame);
  };
}

inline Task doingNothing() {
  return [](const Frame&) {};
}

/// Null unless its result is empty, or a sum of nothing. Matmuls and kernels see to that
/// themselves.
Task bindIfEmpty(const Action& action, Binder& binder);
inline bool isEmpty(const Matmul& matmul, Binder& binder) {
  return binder.isEmpty(matmul.lhs) || binder.isEmpty(matmul.rhs);
}
Task bindEmptyMatmul(const Matmul& matmul, const std::optional<Epilogue>& epilogue, Binder& binder);

Task bindStep(const KernelLaunch& launch, Binder& binder);
Task bindStep(const Transpose& step, Binder& binder);
inline Task bindStep(const InPlace&, Binder&) { return doingNothing(); }
Task bindStep(const Check& step, Binder& binder);
Task bindStep(const MatmulGroup& group, Binder& binder);
Task bindStep(const Chain& chain, Binder& binder);
Task bindStep(const Attention& step, Binder& binder);
Task bindStep(const AttentionGradient& step, Binder& binder);
Task bindStep(const Convolution& conv, Binder& binder);
Task bindStep(const QuantizedContraction& step, Binder& binder);
Task bindStep(const ReferenceContraction& step, Binder& binder);
Task bindStep(const Scan& step, Binder& binder);
Task bindStep(const Argsort& step, Binder& binder);
Task bindStep(const Nms& step, Binder& binder);
Task bindStep(const RoiAlign& step, Binder& binder);
Task bindStep(const Control& step, Binder& binder);
Task bindStep(const Fourier& step, Binder& binder);
Task bindStep(const GroupedMatmul& step, Binder& binder);

}  // namespace lazuli::runtime
