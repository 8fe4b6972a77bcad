#include "backends/cpu/build/program_builder.h"

#include "backends/cpu/build/stages.h"
#include "backends/cpu/plan/hoist.h"
#include "ir/prim.h"
#include "observe/dump.h"
#include "passes/analysis.h"
#include "runtime/run/bound_plan.h"
#include "support/isolated.h"

using namespace mlir;

namespace lazuli::cpu {

using runtime::file::Operand;

ProgramBuilder::ProgramBuilder(std::span<const runtime::InstructionSet> sets, ConstantPool& pool)
    : pool_(pool), images_(sets.begin(), sets.end()) {}

PlanOptions ProgramBuilder::optionsFor(const CodeImage& image) {
  return {image.code().isa, /*optimize=*/true, !isSwitchedOn("LAZULI_EXACT")};
}

void ProgramBuilder::computeWorkOnWeights(func::FuncOp function, std::vector<Operand>& arguments) {
  function.removeArgAttrsAttr();
  for (auto [number, operand] : llvm::enumerate(arguments))
    if (operand.kind == Operand::Constant)
      function.setArgAttr(number, passes::kStableAttribute, UnitAttr::get(function.getContext()));
  for (HoistedWork& work : hoistStableWork(function)) {
    std::vector<int> inputs;
    for (int input : work.inputs) inputs.push_back(arguments[input].index);
    arguments.push_back(
        {Operand::Constant, work.function ? pool_.compute(*work.function, inputs) : inputs[0]});
  }
  prim::eraseDeadOps(function.front());
}

void ProgramBuilder::wantForms(const PlannedFunction& planned, const runtime::file::Stage& stage,
                               const Ints& symbols) {
  // No layout depends on these.
  constexpr int kThreads = 1;
  constexpr int64_t kCacheBytes = 1 << 20;
  const runtime::Plan& plan = planned.plan;
  const runtime::BoundPlan bound(plan, runtime::KernelTable(planned.kernels.size()),
                                 {plan.isa, kThreads, kCacheBytes}, symbols,
                                 /*areWeightsBorrowed=*/false, nullptr);
  auto want = [&](int input, const runtime::Packing* packing) {
    if (stage.operands[input].kind != Operand::Constant) return;
    const bool isStored = packing && packing->layout.suitsFiles();
    pool_.want(stage.operands[input].index,
               isStored ? std::optional(packing->layout) : std::nullopt);
  };
  for (const runtime::Slot& slot : plan.slots)
    if (slot.kind == runtime::Slot::Input && slot.first >= 0) want(slot.index, nullptr);
  for (auto [slot, packing] : bound.packings)
    want(plan.preparations[plan.slots[slot].index].inputs[0], packing);
}

runtime::file::Program ProgramBuilder::build(LoweredProgram lowered, std::vector<Operand> arguments,
                                             std::span<const std::optional<Operand>> updates,
                                             bool isUsual) {
  func::FuncOp function = lowered.module->function();
  if (arguments.size() < function.getNumArguments()) arguments.push_back({Operand::Key});
  computeWorkOnWeights(function, arguments);
  runtime::file::Program program{lowered.guards};
  for (Value result : function.front().back().getOperands())
    program.outputShapes.push_back(prim::shapeOf(result));

  for (const StageFunction& cut : cutIntoStages(function)) {
    runtime::file::Stage& stage = program.stages.emplace_back();
    stage.symbol = cut.symbol;
    std::vector<ArgumentRole> roles;
    for (auto [isArgument, index] : cut.sources) {
      Operand& operand = stage.operands.emplace_back(isArgument ? arguments[index]
                                                                : Operand{Operand::Value, index});
      ArgumentRole& role = roles.emplace_back(operand.kind == Operand::Constant);
      if (role.stable) operand.index = pool_.keep(operand.index);
      if (auto update = llvm::find(updates, operand); update != updates.end() && cut.symbol < 0)
        role.donatedTo = int(update - updates.begin());
    }
    for (CodeImage& image : images_) {
      std::vector<PlannedFunction> plans =
          planForAllSizes(cut.function.get(), roles, optionsFor(image), lowered.space);
      if (isUsual) wantForms(plans[0], stage, lowered.space.examples);
      for (PlannedFunction& planned : plans) {
        if (isDumped("plan")) dump("plan", toString(planned));
        require(llvm::none_of(planned.plan.preparations,
                              [](const auto& each) { return each.subplan.has_value(); }),
                "some work on weights was left undone");
        Ints entries;
        for (const LoopNest& nest : planned.kernels) {
          checkForInterrupt();
          entries.push_back(image.add(nest));
        }
        stage.plans.push_back({std::move(planned.plan), entries});
      }
    }
  }
  return program;
}

std::vector<runtime::file::Code> ProgramBuilder::code() const {
  std::vector<runtime::file::Code> all;
  for (const CodeImage& image : images_) all.push_back(image.code());
  return all;
}

}  // namespace lazuli::cpu
