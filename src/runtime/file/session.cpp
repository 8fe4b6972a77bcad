#include "runtime/file/session.h"

#include <cstring>

#include "runtime/file/arguments.h"

namespace lazuli::runtime::file {
namespace {

const Guard* firstBroken(const std::vector<Guard>& guards, std::span<const int64_t> symbols) {
  auto broken =
      std::ranges::find_if(guards, [&](const Guard& each) { return !each.holds(symbols); });
  return broken == guards.end() ? nullptr : &*broken;
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, int threads)
    : model_(std::move(model)),
      machine_(hostMachine(threads)),
      states_(model_->description().states.size()) {
  machine_.isa = model_->isa();
}

const Function& Session::functionNamed(std::optional<std::string_view> name) const {
  const std::vector<Function>& all = model_->description().functions;
  if (!name && all.size() == 1) return all[0];
  for (const Function& function : all)
    if (function.name == name) return function;
  const std::string names = listOf(all, &Function::name);
  throw InputError(name ? std::format("the model has no function {}; it has {}", *name, names)
                        : std::format("name one of the model's functions: {}", names));
}

int Session::stateNamed(std::string_view name) const {
  const std::vector<State>& all = model_->description().states;
  for (size_t i = 0; i < all.size(); ++i)
    if (all[i].port.name == name) return int(i);
  throw InputError(std::format("the model has no state {}", name));
}

std::shared_ptr<HostBuffer> Session::copyOf(const std::byte* data, size_t bytes) const {
  auto copy = std::make_shared<HostBuffer>(bytes);
  copyBytes(machine_, data, {copy->bytes().get(), bytes});
  return copy;
}

Tensor Session::copyOfState(std::string_view name) const {
  const int number = stateNamed(name);
  const State& state = model_->description().states[number];
  HostBuffer& current = states_[number] ? *states_[number] : *model_->constant(state.initial);
  return {state.port.dtype, state.port.shape,
          copyOf(current.bytes().get(), current.size())->bytes()};
}

void Session::setState(std::string_view name, const TensorView& value) {
  const int number = stateNamed(name);
  std::span bytes = checkedBytes(model_->description().states[number].port, value);
  states_[number] = copyOf(bytes.data(), bytes.size());
}

std::shared_ptr<HostBuffer> Session::bufferOf(const Operand& operand, Call& call) {
  switch (operand.kind) {
    case Operand::Input: return call.inputs[operand.index];
    case Operand::Constant: return model_->constant(operand.index);
    case Operand::Value: return call.values[operand.index];
    case Operand::State:
      if (!states_[operand.index]) {
        HostBuffer& initial =
            *model_->constant(model_->description().states[operand.index].initial);
        states_[operand.index] = copyOf(initial.bytes().get(), initial.size());
      }
      return states_[operand.index];
    default:
      if (!generator_) seed(std::random_device()());
      if (!call.key) {
        const auto key = int64_t((*generator_)() >> 1);
        call.key = copyOf(reinterpret_cast<const std::byte*>(&key), sizeof(key));
      }
      return call.key;
  }
}

Outputs Session::runStage(const Stage& stage, Call& call) {
  const Model::Plans& plans = model_->plansOf(stage);
  auto plan = std::ranges::find_if(
      plans, [&](const auto& each) { return !firstBroken(each->plan().guards, call.symbols); });
  if (plan == plans.end())
    throw InputError("the file has no plan for these sizes: it needs " +
                     call.function.rules.explain(
                         {{*firstBroken(plans[0]->plan().guards, call.symbols)}}, call.symbols));
  std::vector<Input> operands;
  operands.reserve(stage.operands.size());
  for (const Operand& operand : stage.operands) operands.push_back({bufferOf(operand, call)});
  Statistics statistics;
  return (*plan)->run(operands, {machine_, call.symbols, statistics});
}

std::vector<Tensor> Session::run(std::optional<std::string_view> name,
                                 std::span<const TensorView> inputs) {
  const Function& function = functionNamed(name);
  Arguments arguments = checkedArguments(function, inputs);
  Call call{function, std::move(arguments.symbols)};
  for (std::span bytes : arguments.bytes)
    call.inputs.push_back(bytes.empty() ? copyOf(nullptr, 0) : std::make_shared<HostBuffer>(bytes));
  const Program& program =
      *std::find_if(function.programs.begin(), function.programs.end() - 1,
                    [&](const Program& each) { return !firstBroken(each.guards, call.symbols); });

  Outputs outputs;
  for (const Stage& stage : program.stages) {
    outputs = runStage(stage, call);
    if (stage.symbol < 0) break;
    call.symbols.resize(std::max<size_t>(call.symbols.size(), stage.symbol + 1));
    std::memcpy(&call.symbols[stage.symbol], outputs[0]->bytes().get(), sizeof(int64_t));
    call.values.insert(call.values.end(), outputs.begin() + 1, outputs.end());
  }

  std::vector<Tensor> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::optional<Operand>& updated = function.updates[i];
    if (!updated)
      results.push_back({function.results[results.size()].dtype,
                         evaluate(program.outputShapes[i], call.symbols), outputs[i]->bytes()});
    else if (updated->kind == Operand::State)
      states_[updated->index] = outputs[i];
    else if (outputs[i] != call.inputs[updated->index])
      copyBytes(machine_, outputs[i]->bytes().get(), arguments.bytes[updated->index]);
  }
  return results;
}

}  // namespace lazuli::runtime::file
