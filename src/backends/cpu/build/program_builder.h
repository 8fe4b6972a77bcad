#pragma once

#include <list>

#include "backends/cpu/build/code_image.h"
#include "backends/cpu/build/constant_pool.h"
#include "backends/cpu/build/lowered_program.h"

namespace lazuli::cpu {

/// Turns lowered functions into a file's programs, whose constants and code it collects.
class ProgramBuilder {
 public:
  ProgramBuilder(std::span<const runtime::InstructionSet> sets, ConstantPool& pool);

  PlanOptions options() const { return optionsFor(images_.front()); }

  /// `arguments` says where each of the function's comes from, with a constant by its number in the
  /// pool. If `isUsual`, the file holds the constants in the forms that the examples' sizes want.
  runtime::file::Program build(LoweredProgram lowered,
                               std::vector<runtime::file::Operand> arguments,
                               std::span<const std::optional<runtime::file::Operand>> updates,
                               bool isUsual);

  std::vector<runtime::file::Code> code() const;

 private:
  static PlanOptions optionsFor(const CodeImage& image);
  void computeWorkOnWeights(mlir::func::FuncOp function,
                            std::vector<runtime::file::Operand>& arguments);
  void wantForms(const PlannedFunction& planned, const runtime::file::Stage& stage,
                 const Ints& symbols);

  ConstantPool& pool_;
  std::list<CodeImage> images_;
};

}  // namespace lazuli::cpu
