#include "backends/cpu/build/file_builder.h"

#include "backends/cpu/build/program_builder.h"
#include "runtime/file/writer.h"
#include "targets/calls.h"
#include "targets/signature.h"
#include "targets/weights.h"

namespace lazuli::cpu {
namespace {

namespace file = runtime::file;
using file::Operand;
using runtime::InstructionSet;

file::Processor processorNamed(std::string_view name) {
  for (file::Processor each : {file::Processor::X86, file::Processor::Arm})
    if (file::kProcessorNames[int(each)] == name) return each;
  fail("unknown cpu '{}'; the choices are x86-64 and aarch64", name);
}

std::vector<InstructionSet> instructionSetsOf(file::Processor processor) {
  if (processor == file::Processor::Arm) return {InstructionSet::Neon};
  return {InstructionSet::Avx2, InstructionSet::Avx512};
}

file::Port portOf(const targets::Port& given, std::string_view stem, size_t number) {
  file::Port port{given.name.empty() ? std::format("{}{}", stem, number) : given.name, given.dtype,
                  given.shape};
  for (auto [dim, size] : llvm::enumerate(given.shape)) {
    const bool isNamed = dim < given.dimNames.size() && !given.dimNames[dim].empty();
    port.sizeNames.push_back(size >= 0 ? std::to_string(size)
                             : isNamed ? given.dimNames[dim]
                                       : "?");
  }
  return port;
}

/// A function whose weights are all arguments.
struct OpenedFunction {
  explicit OpenedFunction(const FunctionToBuild& given)
      : given(given),
        module(withCallsInlined(*given.module)),
        signature(*module),
        embedded(targets::detachWeights(module)) {}

  static std::unique_ptr<Module> withCallsInlined(const Module& whole) {
    const std::string target = targets::targetOf(whole).name;
    require(target == "torch", "only a module of the target torch can be built, and this is {}",
            target);
    std::unique_ptr<Module> copy = whole.clone();
    for (const std::string& name : targets::inlineCalls(*copy)) fail("{} has no definition", name);
    return copy;
  }

  const FunctionToBuild& given;
  std::shared_ptr<Module> module;
  targets::Signature signature;
  std::vector<targets::Weight> embedded;
};

class FileBuilder {
 public:
  FileBuilder(file::Processor processor, int threads)
      : pool_(threads), programs_(instructionSetsOf(processor), pool_) {}

  void addStatesOf(const OpenedFunction& function) {
    for (targets::Port port : function.signature.arguments) {
      auto state = function.given.states.find(port.name);
      if (!port.isWeight || state == function.given.states.end() ||
          !states_.try_emplace(state->second, states_.size()).second)
        continue;
      const int initial = pool_.keep(pool_.add(function.given.weights.at(port.name)));
      pool_.want(initial, std::nullopt);
      port.name = state->second;
      description_.states.push_back({portOf(port, "", 0), initial});
    }
  }

  void addFunction(const OpenedFunction& opened) {
    file::Function function{opened.given.name};
    const std::vector<Operand> arguments = addArguments(opened, function);
    for (const targets::Port& port : opened.signature.results) {
      function.updates.push_back(port.updates < 0 ? std::nullopt
                                                  : std::optional(arguments[port.updates]));
      if (port.updates < 0)
        function.results.push_back(portOf(port, "result", function.results.size()));
    }
    renameClashingResults(function);
    function.rules = opened.signature.rules;
    for (LoweredProgram& lowered : lowerPrograms(*opened.module, programs_.options())) {
      function.rules.conditions = lowered.space.conditions;
      function.programs.push_back(programs_.build(std::move(lowered), arguments, function.updates,
                                                  /*isUsual=*/function.programs.empty()));
    }
    description_.functions.push_back(std::move(function));
  }

  void write(file::Writer writer) {
    description_.constants = pool_.write([&](auto bytes) { return writer.addWeights(bytes); });
    description_.code = programs_.code();
    writer.finish(description_);
  }

 private:
  /// `lazuli-run` writes them beside the state and the updated inputs, by name.
  void renameClashingResults(file::Function& function) const {
    std::set<std::string> taken;
    for (const std::optional<Operand>& updated : function.updates)
      if (updated && updated->kind == Operand::Input)
        taken.insert(function.inputs[updated->index].name);
    for (file::Port& result : function.results)
      while (states_.contains(result.name) || !taken.insert(result.name).second)
        result.name = "result_" + result.name;
  }

  std::vector<Operand> addArguments(const OpenedFunction& opened, file::Function& function) {
    std::vector<Operand> arguments;
    for (const targets::Port& port : opened.signature.arguments) {
      if (port.isKey) {
        arguments.push_back({Operand::Key});
      } else if (port.isWeight && opened.given.states.contains(port.name)) {
        arguments.push_back({Operand::State, states_.at(opened.given.states.at(port.name))});
      } else if (port.isWeight) {
        arguments.push_back({Operand::Constant, pool_.add(opened.given.weights.at(port.name))});
      } else {
        require(llvm::is_sorted(port.dimOrder),
                "the model depends on how {} lies in memory, and a file's inputs are contiguous; "
                "export it with a contiguous example",
                port.name);
        arguments.push_back({Operand::Input, int(function.inputs.size())});
        function.inputs.push_back(portOf(port, "arg", function.inputs.size()));
        function.inputSizes.push_back(port.sizes);
      }
    }
    for (const targets::Weight& weight : opened.embedded)
      arguments.push_back({Operand::Constant, pool_.add(weight)});
    return arguments;
  }

  ConstantPool pool_;
  ProgramBuilder programs_;
  file::Description description_;
  std::map<std::string, int> states_;
};

}  // namespace

void buildFile(const std::vector<FunctionToBuild>& functions, std::string_view processorName,
               int threads, const std::function<void(size_t, std::span<const std::byte>)>& write) {
  const file::Processor processor = processorNamed(processorName);
  const std::vector<OpenedFunction> opened(functions.begin(), functions.end());
  FileBuilder builder(processor, threads);
  for (const OpenedFunction& function : opened) builder.addStatesOf(function);
  for (const OpenedFunction& function : opened) builder.addFunction(function);
  builder.write({processor, write});
}

}  // namespace lazuli::cpu
