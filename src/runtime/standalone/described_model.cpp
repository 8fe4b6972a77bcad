#include "runtime/standalone/described_model.h"

namespace lazuli::runtime {

DescribedModel::DescribedModel(const file::Model& model) {
  for (const file::Function& function : model.description().functions) {
    std::vector<lazuli_port>&inputs = ports_.emplace_back(), &results = ports_.emplace_back();
    for (const file::Port& port : function.inputs) inputs.push_back(describe(port, false));
    for (const file::Port& port : function.results) results.push_back(describe(port, false));
    for (const std::optional<file::Operand>& updated : function.updates)
      if (updated && updated->kind == file::Operand::Input) inputs[updated->index].is_updated = 1;
    const bool updatesState = std::ranges::any_of(function.updates, [](const auto& updated) {
      return updated && updated->kind == file::Operand::State;
    });
    functions_.push_back({function.name.c_str(), inputs.size(), inputs.data(), results.size(),
                          results.data(), updatesState});
  }
  std::vector<lazuli_port>& states = ports_.emplace_back();
  for (const file::State& state : model.description().states)
    states.push_back(describe(state.port, true));
  whole_ = {functions_.size(), functions_.data(), states.size(), states.data(),
            kInstructionSetNames[int(model.isa())].data()};
}

lazuli_port DescribedModel::describe(const file::Port& port, bool isUpdated) {
  std::vector<const char*>& names = sizeNames_.emplace_back();
  for (const std::string& name : port.sizeNames) names.push_back(name.c_str());
  return {port.name.c_str(), lazuli_dtype(port.dtype),
          port.shape.size(), port.shape.data(),
          names.data(),      isUpdated};
}

}  // namespace lazuli::runtime
