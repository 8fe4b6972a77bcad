#include "engine/trace.h"

#include <bit>

namespace lazuli {
namespace {

using ops::Number;
using ops::Operand;
using ops::Parameter;

void absorb(TracedOp& call, const Parameter& parameter, const Operand& operand, bool scalarsVary) {
  call.structure.add(operand.held.index());
  if (const std::string* text = operand.text()) call.structure.add(*text);
  if (const Operand::List* list = operand.list()) {
    call.structure.add(list->size());
    for (const Operand& element : *list) absorb(call, parameter, element, scalarsVary);
  }
  const ops::Tensor* tensor = operand.tensor();
  if (!tensor || !tensor->number) return;
  const Number& number = *tensor->number;
  call.structure.add(number.index() + 1);
  if (auto kind = TracedOp::kindOf(parameter, number)) {
    if (scalarsVary && kind == Variable::Scalar && isFloat(tensor->dtype)) kind = Variable::RunTime;
    call.structure.add(*kind);
    call.variables.push_back({*kind, number});
  } else if (const auto* size = std::get_if<Size>(&number)) {
    call.structure.add(size->pinned());
  } else {
    call.structure.add(std::bit_cast<uint64_t>(tensor->constant().value()));
  }
}

}  // namespace

TracedOp::TracedOp(const ops::OpDefinition& op, Operand::List arguments, Site source,
                   bool scalarsVary)
    : op(&op), arguments(std::move(arguments)), source(source) {
  structure.add(uintptr_t(&op));
  for (size_t i = 0; i < op.parameters.size(); ++i)
    absorb(*this, op.parameters[i], this->arguments[i], scalarsVary);
}

std::optional<Variable::Kind> TracedOp::kindOf(const Parameter& parameter, const Number& number) {
  if (std::holds_alternative<bool>(number)) return {};
  if (parameter.kind == Parameter::Key) return Variable::RunTime;
  if (parameter.takesRunTimeNumber()) return Variable::Scalar;
  bool takesSize = parameter.kind == Parameter::Size || parameter.kind == Parameter::Number;
  if (takesSize && std::holds_alternative<Size>(number)) return Variable::Size;
  return {};
}

Hash Trace::structure() const {
  Hash hash;
  hash.add(inputs.size()).add(calls.size()).add(wiring.size());
  for (const ops::Tensor& input : inputs) hash.add(input.rank()).add(uint64_t(input.dtype));
  for (const ArgumentRole& role : roles) hash.add(role.stable).add(role.donatedTo);
  for (const TracedOp* call : calls) hash.add(call->structure);
  for (int value : wiring) hash.add(value);
  for (int value : outputs) hash.add(value);
  return hash;
}

Variables Trace::variables() const {
  Variables all;
  for (const ops::Tensor& input : inputs)
    for (Size extent : input.shape) all.push_back({Variable::Size, extent});
  for (const TracedOp* call : calls)
    all.insert(all.end(), call->variables.begin(), call->variables.end());
  return all;
}

std::pair<std::string, Site> Trace::ownerOf(size_t place) const {
  return {callWith(place).op->name, callWith(place).source};
}

std::vector<Graph::Call> Trace::outline() const {
  std::vector<Call> all;
  all.reserve(calls.size());
  for (const TracedOp* call : calls) all.push_back({call->op->name, call->structure, call->source});
  return all;
}

const TracedOp& Trace::callWith(size_t place) const {
  size_t input = 0;
  while (input < inputs.size() && place >= inputs[input].shape.size())
    place -= inputs[input++].shape.size();
  auto wire = wiring.begin();
  for (const TracedOp* call : calls) {
    bool found = false;
    for (const Operand& argument : call->arguments)
      forEachTensor(argument, [&](const ops::Tensor& tensor) {
        found |= !tensor.number && *wire++ == int(input);
      });
    if (input < inputs.size() ? found : place < call->variables.size()) return *call;
    if (input == inputs.size()) place -= call->variables.size();
  }
  return *calls.back();
}

}  // namespace lazuli
