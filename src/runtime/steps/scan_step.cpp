#include <cmath>
#include <numeric>

#include "runtime/steps/bind.h"
#include "runtime/steps/typed_step.h"

namespace lazuli::runtime {

Task bindStep(const Scan& step, Binder& binder) {
  const View &input = step.input, &result = step.result;
  const Fn fn = step.fn;
  const Machine& machine = binder.machine;
  return forNumber(input.dtype, [&]<typename T>(T) {
    // Floats add up in double, as eager's do. Unsigned integers wrap.
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
    int64_t length = binder.evaluate(input.shape.back()),
            elements = binder.evaluate(numel(input.shape)), rows = length ? elements / length : 0;
    return [=, threads = binder.useThreads(threadsFor(machine, rows, 4 * elements)),
            from = binder.address(input), to = binder.address(result)](const Frame& frame) {
      const T* terms = elementsAt<T>(from, frame);
      T* totals = elementsAt<T>(to, frame);
      parallelFor(machine, threads, rows, [&](int, int64_t begin, int64_t end) {
        for (int64_t row = begin; row < end; ++row) {
          if (fn == Fn::Max || fn == Fn::Min) {
            std::partial_sum(
                terms + row * length, terms + (row + 1) * length, totals + row * length,
                [&](T best, T next) {
                  return std::isnan(next) || (fn == Fn::Max ? next > best : next < best) ? next
                                                                                         : best;
                });
            continue;
          }
          Total total = fn == Fn::Mul;
          for (int64_t i = row * length; i < (row + 1) * length; ++i) {
            total = fn == Fn::Mul ? total * Total(terms[i]) : total + Total(terms[i]);
            totals[i] = T(total);
          }
        }
      });
    };
  });
}

}  // namespace lazuli::runtime
