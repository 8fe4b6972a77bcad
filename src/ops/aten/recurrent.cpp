// Recurrent layers, as loops. Exports keep PyTorch's ops whole. The lazy device, which needs their
// gradients, records one op for each direction of each layer.

#include "ops/aten/recurrent.h"

#include "ops/aten/random.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// One direction of one layer, for `[steps, batch, features]`. It updates `state`, and gives what
/// the first `kept` parts of that were after each turn. Where `active` is false, a turn changes
/// nothing.
Tensors runDirection(const Cell& cell, const RecurrentWeights& layer, const Tensor& x,
                     Tensors& state, size_t kept, const optional<Tensor>& active = {}) {
  Tensor fromInput = call("aten::linear", {x, layer.input, layer.inputBias})[0];
  // Outside the loop, so that an export can store them this way round.
  Tensor recurrent = transposed(layer.state);
  optional<Tensor> narrowing =
      layer.projection ? optional(transposed(*layer.projection)) : std::nullopt;
  Tensors carried{true};
  for (const Tensor& part : std::span(state).first(kept))
    carried.push_back(full({x.shape[0], x.shape[1], part.size(1)}, 0, x.dtype));
  carried.insert(carried.end(), state.begin(), state.end());
  carried = countedLoop(x.shape[0], carried, [&](const Tensor& turn, const Tensors& now) {
    const Tensors before(now.end() - std::ssize(state), now.end());
    Tensor fromState = matmul(before[0], recurrent);
    Tensors after = cell.advance(
        rowAt(fromInput, turn), layer.stateBias ? fromState + *layer.stateBias : fromState, before);
    if (narrowing) after[0] = matmul(after[0], *narrowing);
    for (size_t i = 0; active && i < after.size(); ++i)
      after[i] = where(rowAt(*active, turn), after[i], before[i]);
    Tensors next{true};
    for (size_t i = 0; i < kept; ++i) next.push_back(withRowAt(now[1 + i], turn, after[i]));
    next.insert(next.end(), after.begin(), after.end());
    return next;
  });
  const auto last = carried.end() - std::ssize(state);
  state.assign(last, carried.end());
  return {carried.begin() + 1, last};
}

Results recur(const Cell& cell, Tensor x, Tensors first, Tensors weights, bool hasBiases,
              int64_t layers, double dropped, bool isBidirectional, bool isBatchFirst,
              const Key& key) {
  DType dtype = x.dtype;
  int64_t directions = isBidirectional ? 2 : 1, count = layers * directions;
  require(isFloat(dtype) && x.rank() == 3 && layers > 0 && weights.size() % count == 0,
          "needs a batch of sequences, and the weights of {} layers", layers);
  for (Tensors* tensors : {&first, &weights}) widenAll(*tensors, dtype);
  for (const Tensor& part : first)
    require(part.rank() == 3 && part.shape[0] == count, "needs a state for each layer");
  auto stepsFirst = [&](const Tensor& y) { return isBatchFirst ? swapDims(y, 0, 1) : y; };
  x = stepsFirst(x.to(widened(dtype)));
  size_t each = weights.size() / count;
  std::vector<Tensors> last(first.size());
  for (int64_t number = 0; number < count;) {
    Tensors outputs;
    for (int64_t isBackward = 0; isBackward < directions; ++isBackward, ++number) {
      auto inOrder = [&](const Tensor& y) { return isBackward ? flip(y, {0}) : y; };
      Tensors state;
      for (const Tensor& part : first) state.push_back(squeeze(narrow(part, 0, number, 1), {0}));
      RecurrentWeights layer({weights.data() + number * each, each}, hasBiases);
      outputs.push_back(inOrder(runDirection(cell, layer, inOrder(x), state, 1)[0]));
      for (size_t i = 0; i < state.size(); ++i) last[i].push_back(unsqueeze(state[i], 0));
    }
    x = concat(outputs, 2);
    if (dropped > 0 && number < count)
      x = dropout(x, keepMask(Key{key ^ number}, x.shape, dropped), dropped);
  }
  Results results(stepsFirst(x).to(dtype));
  for (const Tensors& parts : last) results.operands.emplace_back(concat(parts, 0).to(dtype));
  return results;
}

constexpr const char* kCellsWithOneState[] = {"rnn_tanh", "rnn_relu", "gru"};

template <int kCell>
Results recurWithOneState(Tensor x, Tensor state, Tensors weights, bool hasBiases, int64_t layers,
                          double dropped, bool trains, bool isBidirectional, bool isBatchFirst,
                          Key key) {
  return recur(cellNamed(kCellsWithOneState[kCell]), x, {state}, weights, hasBiases, layers,
               trains ? dropped : 0, isBidirectional, isBatchFirst, key);
}

const bool recurrenceDefined =
    define("aten::rnn_tanh.input", Style::Implicit, recurWithOneState<0>) &&
    define("aten::rnn_relu.input", Style::Implicit, recurWithOneState<1>) &&
    define("aten::gru.input", Style::Implicit, recurWithOneState<2>);

}  // namespace

LAZULI_IMPLICIT_OP("aten::lstm.input", (Tensor x, Tensors state, Tensors weights, bool hasBiases,
                                        int64_t layers, double dropped, bool trains,
                                        bool isBidirectional, bool isBatchFirst, Key key)) {
  require(state.size() == 2, "needs a hidden state and a cell state");
  return recur(cellNamed("lstm"), x, state, weights, hasBiases, layers, trains ? dropped : 0,
               isBidirectional, isBatchFirst, key);
}

/// It gives each part of the state after each turn.
LAZULI_OP("lazuli::recurrence", (std::string kind, Tensor x, Tensors state, Tensors weights,
                                 bool hasBiases, optional<Tensor> active)) {
  const DType dtype = x.dtype;
  require(isFloat(dtype) && x.rank() == 3 && state.size() == (kind == "lstm" ? 2 : 1),
          "needs a batch of sequences, and a state for the cell {}", kind);
  for (Tensors* tensors : {&state, &weights}) widenAll(*tensors, dtype);
  Tensors history = runDirection(cellNamed(kind), {weights, hasBiases}, x.to(widened(dtype)), state,
                                 state.size(), active);
  return {history[0].to(dtype),
          history.size() == 2 ? optional(history[1].to(dtype)) : std::nullopt};
}

}  // namespace lazuli::ops
