#include "ops/aten/recurrent.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

Tensor gate(const Tensor& gates, int64_t number, int64_t count) {
  Size width = gates.shape[1] / count;
  return narrow(gates, 1, width * number, width);
}

Tensor sigmoidSlope(const Tensor& y) { return y * (1 - y); }
Tensor tanhSlope(const Tensor& y) { return 1 - square(y); }

constexpr Cell kTanhCell{
    [](const Tensor& fromInput, const Tensor& fromState, const Tensors&) {
      return Tensors{tanh(fromInput + fromState)};
    },
    [](const Tensors& grad, const Tensor& fromInput, const Tensor& fromState, const Tensors&) {
      Tensor gates = grad[0] * tanhSlope(tanh(fromInput + fromState));
      return Cell::Slopes{gates, gates, {0}};
    }};

constexpr Cell kReluCell{
    [](const Tensor& fromInput, const Tensor& fromState, const Tensors&) {
      return Tensors{maximum(fromInput + fromState, 0)};
    },
    [](const Tensors& grad, const Tensor& fromInput, const Tensor& fromState, const Tensors&) {
      Tensor gates = where(fromInput + fromState <= 0, 0, grad[0]);
      return Cell::Slopes{gates, gates, {0}};
    }};

struct GruGates {
  GruGates(const Tensor& fromInput, const Tensor& fromState)
      : reset(sigmoid(gate(fromInput, 0, 3) + gate(fromState, 0, 3))),
        kept(sigmoid(gate(fromInput, 1, 3) + gate(fromState, 1, 3))),
        fresh(tanh(gate(fromInput, 2, 3) + reset * gate(fromState, 2, 3))) {}

  Tensor reset, kept, fresh;
};

constexpr Cell kGruCell{[](const Tensor& fromInput, const Tensor& fromState, const Tensors& state) {
                          auto [reset, kept, fresh] = GruGates(fromInput, fromState);
                          return Tensors{(state[0] - fresh) * kept + fresh};
                        },
                        [](const Tensors& grad, const Tensor& fromInput, const Tensor& fromState,
                           const Tensors& state) {
                          auto [reset, kept, fresh] = GruGates(fromInput, fromState);
                          Tensor forFresh = grad[0] * (1 - kept) * tanhSlope(fresh),
                                 forKept = grad[0] * (state[0] - fresh) * sigmoidSlope(kept),
                                 forReset = forFresh * gate(fromState, 2, 3) * sigmoidSlope(reset);
                          return Cell::Slopes{concat({forReset, forKept, forFresh}, 1),
                                              concat({forReset, forKept, forFresh * reset}, 1),
                                              {grad[0] * kept}};
                        }};

struct LstmGates {
  LstmGates(const Tensor& gates, const Tensor& before)
      : admitted(sigmoid(gate(gates, 0, 4))),
        kept(sigmoid(gate(gates, 1, 4))),
        fresh(tanh(gate(gates, 2, 4))),
        shown(sigmoid(gate(gates, 3, 4))),
        memory(kept * before + admitted * fresh) {}

  Tensor admitted, kept, fresh, shown, memory;
};

constexpr Cell kLstmCell{
    [](const Tensor& fromInput, const Tensor& fromState, const Tensors& state) {
      LstmGates gates(fromInput + fromState, state[1]);
      return Tensors{gates.shown * tanh(gates.memory), gates.memory};
    },
    [](const Tensors& grad, const Tensor& fromInput, const Tensor& fromState,
       const Tensors& state) {
      auto [admitted, kept, fresh, shown, memory] = LstmGates(fromInput + fromState, state[1]);
      Tensor squashed = tanh(memory), forMemory = grad[1] + grad[0] * shown * tanhSlope(squashed);
      Tensor gates = concat(
          {forMemory * fresh * sigmoidSlope(admitted), forMemory * state[1] * sigmoidSlope(kept),
           forMemory * admitted * tanhSlope(fresh), grad[0] * squashed * sigmoidSlope(shown)},
          1);
      return Cell::Slopes{gates, gates, {0, forMemory * kept}};
    }};

}  // namespace

const Cell& cellNamed(std::string_view name) {
  if (name == "lstm") return kLstmCell;
  if (name == "gru") return kGruCell;
  require(name == "rnn_tanh" || name == "rnn_relu", "there is no cell {}", name);
  return name == "rnn_tanh" ? kTanhCell : kReluCell;
}

RecurrentWeights::RecurrentWeights(std::span<const Tensor> weights, bool hasBiases)
    : input(0), state(0) {
  require(std::ssize(weights) / 2 == 1 + hasBiases, "a layer cannot have {} weights",
          weights.size());
  input = weights[0], state = weights[1];
  if (hasBiases) inputBias = weights[2], stateBias = weights[3];
  if (weights.size() % 2) projection = weights.back();
}

void widenAll(Tensors& tensors, DType dtype) {
  for (Tensor& tensor : tensors) {
    require(tensor.dtype == dtype, "the dtypes {} and {} differ", dtype, tensor.dtype);
    tensor = tensor.to(widened(dtype));
  }
}

}  // namespace lazuli::ops
