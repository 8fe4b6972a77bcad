// Puts a loop in the place of each direction of a recurrent layer. PyTorch would unroll it, into a
// graph for each length.

#include <ATen/autocast_mode.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gru_cell.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm.h>
#include <ATen/ops/rnn_relu_cell.h>
#include <ATen/ops/rnn_tanh_cell.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>

#include "lazy/kernels.h"
#include "lazy/packed_sequences.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

/// One direction of one layer, with the arguments of `lazuli::recurrence`.
struct Direction {
  Stack arguments() const { return {cell, x, state, weights, hasBiases, active}; }

  /// The same in PyTorch's ops, which have second derivatives.
  variable_list unrolled() const {
    const Tensor inputBias = hasBiases ? weights[2] : Tensor(),
                 stateBias = hasBiases ? weights[3] : Tensor();
    auto advance = [&](const Tensor& input, const variable_list& now) -> variable_list {
      if (cell != "lstm") {
        auto* function = cell == "gru"        ? at::gru_cell
                         : cell == "rnn_tanh" ? at::rnn_tanh_cell
                                              : at::rnn_relu_cell;
        return {function(input, now[0], weights[0], weights[1], inputBias, stateBias)};
      }
      auto [output, last, memory] =
          at::lstm(input.unsqueeze(0), {now[0].unsqueeze(0), now[1].unsqueeze(0)}, weights,
                   hasBiases, 1, 0, false, false, false);
      return {last[0], memory[0]};
    };
    variable_list now = state, outputs;
    for (int64_t turn = 0; turn < x.size(0); ++turn) {
      variable_list next = advance(x[turn], now);
      for (size_t i = 0; i < now.size(); ++i)
        now[i] = active.defined() ? at::where(active[turn], next[i], now[i]) : next[i];
      outputs.push_back(now[0]);
    }
    now[0] = at::stack(outputs);
    return now;
  }

  std::string cell;
  Tensor x;
  variable_list state, weights;
  bool hasBiases;
  Tensor active;  ///< May be undefined.
};

/// It gives all outputs and, for an LSTM, the last memory.
struct Recurrence : torch::autograd::Function<Recurrence> {
  /// `inputs` are the direction's input, state and weights.
  static variable_list forward(AutogradContext* context, at::TensorList inputs,
                               const Direction* direction) {
    variable_list history, saved = inputs.vec();
    for (const c10::IValue& part : callBelowAutograd("lazuli::recurrence", direction->arguments()))
      if (history.size() < direction->state.size()) history.push_back(part.toTensor());
    saved.insert(saved.end(), history.begin(), history.end());
    saved.push_back(direction->active);
    context->save_for_backward(saved);
    context->saved_data["cell"] = direction->cell;
    context->saved_data["hasBiases"] = direction->hasBiases;
    if (history.size() == 2) history[1] = history[1][-1].clone();
    return history;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto weights = saved.begin() + 1 + std::ssize(grads),
               history = saved.end() - 1 - std::ssize(grads);
    const Direction direction{context->saved_data["cell"].toStringRef(),
                              saved[0],
                              {saved.begin() + 1, weights},
                              {weights, history},
                              context->saved_data["hasBiases"].toBool(),
                              saved.back()};
    variable_list results = at::GradMode::is_enabled()
                                ? differentiably(direction, {saved.begin(), history}, grads)
                                : inOneOp(direction, {history, saved.end() - 1}, grads);
    results.emplace_back();
    return results;
  }

 private:
  static variable_list inOneOp(const Direction& direction, const variable_list& history,
                               const variable_list& grads) {
    Stack stack = direction.arguments();
    stack.insert(stack.begin(), {grads, history});
    variable_list results;
    for (const c10::IValue& result : callBelowAutograd("lazuli::recurrence_backward", stack))
      if (result.toTensor().defined()) results.push_back(result.toTensor());
    // They come after the state and the two matrices.
    const auto biases = results.begin() + 3 + std::ssize(grads);
    if (!direction.hasBiases) results.erase(biases, biases + 2);
    return results;
  }

  static variable_list differentiably(Direction direction, variable_list inputs,
                                      const variable_list& grads) {
    // Each gets a node of its own, since one may be given twice or be made from another.
    for (Tensor& input : inputs)
      input = input.requires_grad() ? input.alias() : input.detach().requires_grad_();
    const auto weights = inputs.begin() + 1 + std::ssize(grads);
    direction.x = inputs[0];
    direction.state.assign(inputs.begin() + 1, weights);
    direction.weights.assign(weights, inputs.end());
    return torch::autograd::grad(direction.unrolled(), inputs, grads, /*retain_graph=*/true,
                                 /*create_graph=*/true);
  }
};

/// The arguments of `aten::lstm` and its kin, for padded or packed sequences.
struct Layers {
  Layers(const OperatorHandle& op, c10::ArrayRef<c10::IValue> given)
      : cell(op.schema().name().substr(std::string_view("aten::").size())),
        isPacked(op.schema().overload_name() == "data"),
        x(given[0].toTensor()),
        batchSizes(isPacked ? given[1].toTensor() : Tensor()) {
    given = given.slice(1 + isPacked);
    state = given[0].isTensor() ? variable_list{given[0].toTensor()} : given[0].toTensorVector();
    weights = given[1].toTensorVector();
    hasBiases = given[2].toBool();
    count = given[3].toInt();
    dropout = given[5].toBool() ? given[4].toDouble() : 0;
    directions = given[6].toBool() ? 2 : 1;
    isBatchFirst = !isPacked && given[7].toBool();
  }

  /// PyTorch's own code takes the rest, and raises the errors. It has rules for `vmap`, forward
  /// gradients and autocast.
  bool suitLoops() const {
    auto isPlain = [&](const Tensor& each) {
      return each.device() == x.device() && each.dtype() == x.dtype() && each.numel() > 0 &&
             !each._fw_grad(0).defined();
    };
    auto isState = [&](const Tensor& each) {
      return isPlain(each) && each.dim() == 3 && each.size(0) == count * directions;
    };
    return x.dim() == (isPacked ? 2 : 3) && x.is_floating_point() && isPlain(x) && count > 0 &&
           (isPacked || x.size(isBatchFirst) > 1) && std::ssize(state) == 1 + (cell == "lstm") &&
           std::ranges::all_of(state, isState) && std::ranges::all_of(weights, isPlain) &&
           weights.size() % (count * directions) == 0 &&
           !at::autocast::is_autocast_enabled(at::kCPU) &&
           !c10::impl::tls_is_dispatch_key_included(
               c10::DispatchKey::FuncTorchDynamicLayerBackMode);
  }

  variable_list run() const {
    const std::optional<Packing> packing =
        isPacked ? std::optional(Packing(batchSizes, x.device())) : std::nullopt;
    Tensor y = packing ? packing->pad(x) : isBatchFirst ? x.transpose(0, 1) : x;
    std::vector<variable_list> last(state.size());
    for (int64_t layer = 0; layer < count; ++layer) {
      variable_list outputs;
      for (int64_t way = 0; way < directions; ++way) {
        auto inOrder = [&](const Tensor& each) {
          return way && each.defined() ? each.flip(0) : each;
        };
        variable_list found = runDirection(layer * directions + way, inOrder(y),
                                           inOrder(packing ? packing->active : Tensor()));
        outputs.push_back(inOrder(found[0]));
        found[0] = found[0][-1];
        for (size_t i = 0; i < found.size(); ++i) last[i].push_back(found[i]);
      }
      y = at::cat(outputs, 2);
      if (dropout > 0 && layer + 1 < count) y = at::dropout(y, dropout, /*train=*/true);
    }
    variable_list results{packing ? packing->pack(y) : isBatchFirst ? y.transpose(0, 1) : y};
    for (const variable_list& parts : last) results.push_back(at::stack(parts));
    return results;
  }

  variable_list runDirection(int64_t number, const Tensor& input, const Tensor& active) const {
    const int64_t each = std::ssize(weights) / (count * directions);
    Direction direction{
        cell,      input,
        {},        {weights.begin() + number * each, weights.begin() + (number + 1) * each},
        hasBiases, active};
    for (const Tensor& part : state) direction.state.push_back(part[number]);
    variable_list inputs{input};
    for (const variable_list& some : {direction.state, direction.weights})
      inputs.insert(inputs.end(), some.begin(), some.end());
    return Recurrence::apply(at::TensorList(inputs), &std::as_const(direction));
  }

  std::string cell;
  bool isPacked;
  Tensor x, batchSizes;
  variable_list state, weights;
  bool hasBiases, isBatchFirst;
  int64_t count, directions;
  double dropout;
};

void runLayers(const OperatorHandle& op, Stack* stack) {
  constexpr size_t kArguments = 9;
  const Layers layers(op, torch::jit::last(*stack, kArguments));
  if (!layers.suitLoops())
    return op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, *stack);
  torch::jit::drop(*stack, kArguments);
  for (Tensor& result : layers.run()) stack->emplace_back(std::move(result));
}

}  // namespace

void registerRecurrentLayers() {
  const std::string parameters =
      "str cell, Tensor x, Tensor[] state, Tensor[] weights, bool has_biases, Tensor? active";
  library("lazuli").def(("recurrence(" + parameters + ") -> (Tensor, Tensor)").c_str());
  library("lazuli").def(("recurrence_backward(Tensor[] grads, Tensor[] history, " + parameters +
                         ") -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)")
                            .c_str());
  for (c10::DispatchKey key : {c10::DispatchKey::AutogradLazy, c10::DispatchKey::Lazy})
    for (const char* cell : {"lstm", "gru", "rnn_tanh", "rnn_relu"})
      for (const char* form : {"input", "data"})
        library("aten", key)
            .impl(std::format("{}.{}", cell, form).c_str(),
                  torch::CppFunction::makeFromBoxedFunction<runLayers>());
}

}  // namespace lazuli::lazy
