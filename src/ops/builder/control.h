// What depends on the data for more than its values.
#pragma once

#include <functional>

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// The bodies may use any tensor from outside, and must give the same types.
Tensors branch(const Tensor& condition, const std::function<Tensors()>& then,
               const std::function<Tensors()>& otherwise);

/// Replaces `state` by what `body` makes of it, for as long as its first tensor, a bool, is true.
Tensors loop(const Tensors& state, const std::function<Tensors(const Tensors&)>& body);

/// The same for at most `count` turns, an integer. `body` also gets the turn's number, as an int64.
Tensors countedLoop(const Tensor& count, const Tensors& state,
                    const std::function<Tensors(const Tensor& turn, const Tensors&)>& body);

/// How often 1 must be doubled to reach `length`.
Tensor doublingsTo(Size length);

/// `x[turn]`, and `x` with that replaced. Nothing checks that `turn` is in range.
Tensor rowAt(const Tensor& x, const Tensor& turn);
Tensor withRowAt(const Tensor& x, const Tensor& turn, const Tensor& row);

/// An integer of rank 0 as a size. The lazy device has none of these, since it cuts the graph.
Size dataSize(const Tensor& count, bool mayBeNegative = false);

}  // namespace lazuli::ops
