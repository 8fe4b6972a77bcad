#include "runtime/file/validate.h"

#include <algorithm>

#include "runtime/platform/memory.h"
#include "support/limits.h"

namespace lazuli::runtime::file {
namespace {

bool isWithin(int64_t index, size_t count) { return index >= 0 && size_t(index) < count; }

void validatePort(const Port& port) {
  require(std::ssize(port.shape) <= kHighestRank && port.sizeNames.size() == port.shape.size() &&
              std::ranges::all_of(port.shape, [](int64_t size) { return size >= -1; }),
          "{} has a malformed shape", port.name);
}

void validateConstant(const Constant& constant, size_t weightBytes) {
  require(!constant.forms.empty() && constant.bytes >= 0, "a constant is missing");
  for (const Form& form : constant.forms)
    require(isWithin(form.offset, weightBytes + 1) && form.offset % kAlignment == 0 &&
                isWithin(form.bytes, weightBytes - form.offset + 1) &&
                (form.layout || form.bytes == constant.bytes),
            "a constant lies outside the weights");
}

void validateState(const State& state, const std::vector<Constant>& constants) {
  validatePort(state.port);
  requireValid(toShape(state.port.shape));
  require(isWithin(state.initial, constants.size()) &&
              constants[state.initial].bytes ==
                  numel(toShape(state.port.shape)).example() * byteWidth(state.port.dtype),
          "{} has no value", state.port.name);
}

void validateOperand(const Operand& operand, const Description& whole, const Function& function,
                     size_t values) {
  const std::array<size_t, 5> counts{function.inputs.size(), whole.states.size(),
                                     whole.constants.size(), 1, values};
  require(isWithin(operand.index, counts[operand.kind]), "an operand is missing");
}

void validateProgram(const Program& program, const Description& whole, const Function& function) {
  require(!program.stages.empty() && program.outputShapes.size() == function.updates.size(),
          "a program does not give its function's results");
  size_t values = 0;
  for (const Stage& stage : program.stages) {
    const bool isLast = &stage == &program.stages.back();
    for (const Operand& operand : stage.operands) validateOperand(operand, whole, function, values);
    require(!stage.plans.empty() && isLast == (stage.symbol < 0), "a stage is incomplete");
    const int outputs = isLast ? int(function.updates.size()) : stage.plans[0].plan.outputCount;
    for (const auto& [plan, kernels] : stage.plans) {
      auto code = std::ranges::find(whole.code, plan.isa, &Code::isa);
      require(plan.outputCount == outputs && (isLast || outputs > 0) && code != whole.code.end() &&
                  std::ranges::all_of(kernels,
                                      [&](int64_t at) { return isWithin(at, code->image.size()); }),
              "a plan does not fit its stage or its code");
    }
    values += outputs - !isLast;
  }
}

void validateFunction(const Function& function, const Description& whole) {
  std::ranges::for_each(function.inputs, validatePort);
  std::ranges::for_each(function.results, validatePort);
  require(function.inputSizes.size() == function.inputs.size() && !function.programs.empty() &&
              std::ranges::count_if(function.updates, std::logical_not()) ==
                  std::ssize(function.results),
          "the function {} is incomplete", function.name);
  for (const std::optional<Operand>& updated : function.updates) {
    if (!updated) continue;
    require(updated->kind <= Operand::State, "a constant is updated");
    validateOperand(*updated, whole, function, 0);
  }
  for (const Program& program : function.programs) validateProgram(program, whole, function);
}

}  // namespace

void validate(const Description& description, size_t weightBytes) {
  require(!description.functions.empty(), "it has no function");
  for (const Code& code : description.code)
    require(code.imports.size() * sizeof(void*) <= code.image.size(), "its code is incomplete");
  for (const Constant& constant : description.constants) validateConstant(constant, weightBytes);
  for (const State& state : description.states) validateState(state, description.constants);
  for (const Function& function : description.functions) validateFunction(function, description);
}

}  // namespace lazuli::runtime::file
