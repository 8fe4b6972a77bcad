#include <cmath>
#include <numeric>

#include "runtime/steps.h"
#include "runtime/typed_step.h"

namespace lazuli::runtime {

Step scanStep(View input, Fn fn, View result) {
  return forNumber(input.dtype, [&]<typename T>(T) {
    // Floats add up in double, as eager's do. Unsigned integers wrap.
    using Total = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;
    return [=](Binding& binding) -> Task {
      int64_t length = input.shape.back().evaluate(binding.symbols),
              elements = numel(input.shape).evaluate(binding.symbols),
              rows = length ? elements / length : 0;
      return [=, threads = threadsFor(rows, 4 * elements), from = binding.address(input),
              to = binding.address(result)](const Frame& frame) {
        const T* terms = elementsAt<T>(from, frame);
        T* totals = elementsAt<T>(to, frame);
        shareOut(threads, rows, [&](int, int64_t begin, int64_t end) {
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
    };
  });
}

}  // namespace lazuli::runtime
