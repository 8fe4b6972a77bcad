// Whole recurrent layers, as loops. Only exports keep these ops: PyTorch unrolls them for the other
// front ends, which need their gradients.

#include "ops/aten/random.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// The next state, from the input's and the state's share of the gates. Its first part is the
/// output.
using Cell = Tensors (*)(const Tensor& fromInput, const Tensor& fromState, const Tensors& state);

Tensor gate(const Tensor& gates, int64_t number, int64_t count) {
  Size width = gates.shape[1] / count;
  return narrow(gates, 1, width * number, width);
}

Tensors tanhCell(const Tensor& fromInput, const Tensor& fromState, const Tensors&) {
  return {tanh(fromInput + fromState)};
}

Tensors reluCell(const Tensor& fromInput, const Tensor& fromState, const Tensors&) {
  return {maximum(fromInput + fromState, 0)};
}

Tensors gruCell(const Tensor& fromInput, const Tensor& fromState, const Tensors& state) {
  Tensor reset = sigmoid(gate(fromInput, 0, 3) + gate(fromState, 0, 3)),
         kept = sigmoid(gate(fromInput, 1, 3) + gate(fromState, 1, 3)),
         fresh = tanh(gate(fromInput, 2, 3) + reset * gate(fromState, 2, 3));
  return {(state[0] - fresh) * kept + fresh};
}

Tensors lstmCell(const Tensor& fromInput, const Tensor& fromState, const Tensors& state) {
  Tensor gates = fromInput + fromState;
  Tensor memory =
      sigmoid(gate(gates, 1, 4)) * state[1] + sigmoid(gate(gates, 0, 4)) * tanh(gate(gates, 2, 4));
  return {sigmoid(gate(gates, 3, 4)) * tanh(memory), memory};
}

/// One direction of one layer.
struct Layer {
  Layer(std::span<const Tensor> weights, bool hasBiases)
      : inputWeight(weights[0]), stateWeight(weights[1]) {
    if (hasBiases) inputBias = weights[2], stateBias = weights[3];
    if (weights.size() % 2) projection = weights.back();
  }

  /// The outputs for `[steps, batch, features]`. It updates `state`.
  Tensor run(Cell cell, const Tensor& x, Tensors& state) const {
    Tensor fromInput = call("aten::linear", {x, inputWeight, inputBias})[0];
    // Outside the loop, so that an export can store them this way round.
    Tensor recurrent = transposed(stateWeight);
    optional<Tensor> narrowing = projection ? optional(transposed(*projection)) : std::nullopt;
    Tensors carried{true, full({x.shape[0], x.shape[1], state[0].shape[1]}, 0, x.dtype)};
    carried.insert(carried.end(), state.begin(), state.end());
    carried = countedLoop(x.shape[0], carried, [&](const Tensor& turn, const Tensors& now) {
      Tensor fromState = matmul(now[2], recurrent);
      Tensors next = cell(rowAt(fromInput, turn), stateBias ? fromState + *stateBias : fromState,
                          {now.begin() + 2, now.end()});
      if (narrowing) next[0] = matmul(next[0], *narrowing);
      next.insert(next.begin(), {true, withRowAt(now[1], turn, next[0])});
      return next;
    });
    state.assign(carried.begin() + 2, carried.end());
    return carried[1];
  }

  Tensor inputWeight, stateWeight;
  optional<Tensor> inputBias, stateBias, projection;
};

Results recur(Cell cell, Tensor x, Tensors first, Tensors weights, bool hasBiases, int64_t layers,
              double dropped, bool isBidirectional, bool isBatchFirst, const Key& key) {
  DType dtype = x.dtype;
  int64_t directions = isBidirectional ? 2 : 1, count = layers * directions;
  require(isFloat(dtype) && x.rank() == 3 && layers > 0 && weights.size() % count == 0 &&
              std::ssize(weights) / count / 2 == 1 + hasBiases,
          "needs a batch of sequences, and the weights of {} layers", layers);
  for (Tensors* tensors : {&first, &weights})
    for (Tensor& tensor : *tensors) {
      require(tensor.dtype == dtype, "the dtypes {} and {} differ", dtype, tensor.dtype);
      tensor = tensor.to(widened(dtype));
    }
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
      Layer layer({weights.data() + number * each, each}, hasBiases);
      outputs.push_back(inOrder(layer.run(cell, inOrder(x), state)));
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

template <Cell kCell>
Results recurWithOneState(Tensor x, Tensor state, Tensors weights, bool hasBiases, int64_t layers,
                          double dropped, bool trains, bool isBidirectional, bool isBatchFirst,
                          Key key) {
  return recur(kCell, x, {state}, weights, hasBiases, layers, trains ? dropped : 0, isBidirectional,
               isBatchFirst, key);
}

const bool recurrenceDefined =
    define("aten::rnn_tanh.input", Style::Implicit, recurWithOneState<tanhCell>) &&
    define("aten::rnn_relu.input", Style::Implicit, recurWithOneState<reluCell>) &&
    define("aten::gru.input", Style::Implicit, recurWithOneState<gruCell>);

}  // namespace

LAZULI_IMPLICIT_OP("aten::lstm.input", (Tensor x, Tensors state, Tensors weights, bool hasBiases,
                                        int64_t layers, double dropped, bool trains,
                                        bool isBidirectional, bool isBatchFirst, Key key)) {
  require(state.size() == 2, "needs a hidden state and a cell state");
  return recur(lstmCell, x, state, weights, hasBiases, layers, trains ? dropped : 0,
               isBidirectional, isBatchFirst, key);
}

}  // namespace lazuli::ops
