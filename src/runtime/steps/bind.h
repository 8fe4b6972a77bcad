// How each kind of step runs.
#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

Task bindStep(const KernelLaunch& launch, Binder& binder);
Task bindStep(const Transpose& step, Binder& binder);
inline Task bindStep(const InPlace&, Binder&) {
  return [](const Frame&) {};
}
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

}  // namespace lazuli::runtime
