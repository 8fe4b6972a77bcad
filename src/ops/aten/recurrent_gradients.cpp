// The gradients of one direction of one recurrent layer. Only the state's needs a loop: the gates
// of all turns follow at once from the states that the forward pass kept.

#include "ops/aten/recurrent.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// `[steps, batch, features]` as a matrix.
Tensor allTurns(const Tensor& x) { return reshape(x, {x.shape[0] * x.shape[1], x.shape[2]}); }

/// What each turn began with, given what each ended with.
Tensor beforeEachTurn(const Tensor& first, const Tensor& history) {
  return concat({unsqueeze(first, 0), narrow(history, 0, 0, history.shape[0] - 1)}, 0);
}

}  // namespace

/// It gives the gradients for the input, both parts of the state, and the five kinds of weight.
LAZULI_OP("lazuli::recurrence_backward",
          (Tensors grads, Tensors history, std::string kind, Tensor x, Tensors first,
           Tensors weights, bool hasBiases, optional<Tensor> active)) {
  const DType dtype = x.dtype;
  const Cell& cell = cellNamed(kind);
  const size_t parts = kind == "lstm" ? 2 : 1;
  require(
      x.rank() == 3 && first.size() == parts && grads.size() == parts && history.size() == parts,
      "needs a gradient and a history for each part of the state");
  for (Tensors* tensors : {&grads, &history, &first, &weights}) widenAll(*tensors, dtype);
  x = x.to(widened(dtype));
  const RecurrentWeights layer(weights, hasBiases);
  Tensors before;
  for (size_t i = 0; i < parts; ++i) before.push_back(beforeEachTurn(first[i], history[i]));
  const Tensor fromInput = call("aten::linear", {x, layer.input, layer.inputBias})[0],
               fromState = call("aten::linear", {before[0], layer.state, layer.stateBias})[0];

  // After the state's gradient, the loop keeps that of each turn's gates, and of what only some
  // layers have: the state's own share of the gates, or the projection's result.
  const bool keepsMore = kind == "gru" || layer.projection;
  Tensors carried{true, full(first[0].shape, 0, x.dtype)};
  if (parts == 2) carried.push_back(grads[1]);
  carried.push_back(full(fromInput.shape, 0, x.dtype));
  if (keepsMore)
    carried.push_back(full((layer.projection ? history[0] : fromState).shape, 0, x.dtype));
  carried = countedLoop(x.shape[0], carried, [&](const Tensor& count, const Tensors& now) {
    Tensor turn = x.shape[0] - 1 - count;
    Tensors incoming(now.begin() + 1, now.begin() + 1 + int64_t(parts)), state;
    incoming[0] = incoming[0] + rowAt(grads[0], turn);
    auto ifActive = [&](const Tensor& value, const Tensor& otherwise) {
      return active ? where(rowAt(*active, turn), value, otherwise) : value;
    };
    for (const Tensor& part : before) state.push_back(rowAt(part, turn));
    Tensors grad = incoming;
    if (layer.projection) grad[0] = matmul(grad[0], *layer.projection);
    Cell::Slopes slopes = cell.slopes(grad, rowAt(fromInput, turn), rowAt(fromState, turn), state);
    slopes.state[0] = matmul(slopes.fromState, layer.state) + slopes.state[0];
    Tensors next{true};
    for (size_t i = 0; i < parts; ++i) next.push_back(ifActive(slopes.state[i], incoming[i]));
    next.push_back(withRowAt(now[parts + 1], turn, ifActive(slopes.fromInput, 0)));
    if (keepsMore)
      next.push_back(withRowAt(now.back(), turn,
                               ifActive(layer.projection ? incoming[0] : slopes.fromState, 0)));
    return next;
  });

  const Tensor forInput = allTurns(carried[parts + 1]),
               forState = kind == "gru" ? allTurns(carried.back()) : forInput;
  optional<Tensor> forProjection;
  if (layer.projection) {
    Tensor shown = cell.advance(allTurns(fromInput), allTurns(fromState),
                                {allTurns(before[0]), allTurns(before.back())})[0];
    forProjection = matmul(transposed(allTurns(carried.back())), shown);
  }
  Results results{reshape(matmul(forInput, layer.input), x.shape),
                  carried[1],
                  parts == 2 ? optional(carried[2]) : std::nullopt,
                  matmul(transposed(forInput), allTurns(x)),
                  matmul(transposed(forState), allTurns(before[0])),
                  flat(sum(forInput, {0})),
                  flat(sum(forState, {0})),
                  forProjection};
  for (Operand& result : results.operands)
    if (Tensor* tensor = result.tensor()) *tensor = tensor->to(dtype);
  return results;
}

}  // namespace lazuli::ops
