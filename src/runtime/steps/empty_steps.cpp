// A plan in a file serves sizes of 0 too, which the hand-written steps do not expect.

#include "runtime/core/bound_kernel.h"
#include "runtime/gemm/matrix_batch.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

Task bindEmpty(const auto& step, Binder& binder) {
  if constexpr (requires { step.result.shape; })
    if (binder.isEmpty(step.result)) return doingNothing();
  return {};
}

Task bindEmpty(const RoiAlign& step, Binder& binder) {
  return binder.isEmpty(step.isGradient ? step.images : step.bins) ? doingNothing() : Task();
}

/// It fills a result that has elements, but no terms to sum.
Task bindZeros(std::initializer_list<View> results, Binder& binder) {
  std::vector<Task> parts;
  for (const View& result : results)
    if (!binder.isEmpty(result))
      parts.push_back([address = binder.address(result),
                       count = binder.evaluate(numel(result.shape))](const Frame& frame) {
        std::fill_n(elementsAt<float>(address, frame), count, 0.0F);
      });
  return inTurn(std::move(parts));
}

Task bindEmpty(const Convolution& conv, Binder& binder) {
  return binder.isEmpty(conv.output) ? bindZeros({Convolution(conv).result()}, binder) : Task();
}

Task bindEmpty(const Attention& step, Binder& binder) {
  const bool isEmpty = binder.isEmpty(step.result) || binder.isEmpty(step.inputs.value);
  return isEmpty ? bindZeros({step.result}, binder) : Task();
}

Task bindEmpty(const AttentionGradient& step, Binder& binder) {
  const bool isEmpty = binder.isEmpty(step.grad) || binder.isEmpty(step.inputs.value);
  return isEmpty ? bindZeros({step.forQuery, step.forKey, step.forValue}, binder) : Task();
}

}  // namespace

Task bindIfEmpty(const Action& action, Binder& binder) {
  return std::visit([&](const auto& step) { return bindEmpty(step, binder); }, action);
}

Task bindEmptyMatmul(const Matmul& matmul, const std::optional<Epilogue>& epilogue,
                     Binder& binder) {
  if (binder.isEmpty(matmul.result)) return doingNothing();
  const MatrixBatch result(matmul.result, binder);
  return [=, bias = binder.address(matmul.bias),
          finish = BoundEpilogue(epilogue, binder, result.rows)](const Frame& frame) {
    for (int64_t number = 0; number < result.size(); ++number)
      for (int64_t row = 0; row < result.rows; ++row)
        for (int64_t column = 0; column < result.columns; ++column)
          result.matrix(number, frame).at(row, column) =
              bias ? elementsAt<float>(*bias, frame)[column] : 0;
    finish.in(frame)({0, result.rows}, {0, result.columns});
  };
}

}  // namespace lazuli::runtime
