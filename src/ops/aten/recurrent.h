// What recurrent layers and their gradients share.

#pragma once

#include <span>
#include <string>

#include "ops/builder/tensor.h"

namespace lazuli::ops {

/// One turn of a recurrent layer. It gets the input's and the state's share of the gates.
struct Cell {
  /// The gradients for those two shares, and for the state where that bypasses the gates.
  struct Slopes {
    Tensor fromInput, fromState;
    Tensors state;
  };

  /// The next state. Its first part is the output.
  Tensors (*advance)(const Tensor& fromInput, const Tensor& fromState, const Tensors& state);
  /// `grad` is for the next state.
  Slopes (*slopes)(const Tensors& grad, const Tensor& fromInput, const Tensor& fromState,
                   const Tensors& state);
};

/// By PyTorch's name for the op: `lstm`, `gru`, `rnn_tanh` or `rnn_relu`.
const Cell& cellNamed(std::string_view name);

/// The weights of one direction of one layer.
struct RecurrentWeights {
  RecurrentWeights(std::span<const Tensor> weights, bool hasBiases);

  Tensor input, state;
  std::optional<Tensor> inputBias, stateBias, projection;
};

/// Gives them all the type in which arithmetic on `dtype` is done.
void widenAll(Tensors& tensors, DType dtype);

}  // namespace lazuli::ops
