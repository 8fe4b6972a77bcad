// All of a .lazuli file but its header and its weights. `docs/file-format.md` has the layout.
//
// A function is compiled more than once. It has a program for the sizes of its example, and one for
// all sizes. A program is cut into stages wherever a size depends on the data. A stage has plans
// for each instruction set, of which a run takes the first whose guards hold.
#pragma once

#include "runtime/core/packing.h"
#include "runtime/core/plan.h"
#include "support/size_rules.h"

namespace lazuli::runtime::file {

/// One way in which a constant lies among the file's weights.
struct Form {
  std::optional<PackedLayout> layout;  ///< None if it is plain.
  int64_t offset, bytes;
};

/// A weight, or the result of work on weights. A form that a run wants but the file lacks is made
/// from the first.
struct Constant {
  int64_t bytes;
  std::vector<Form> forms;
};

struct Port {
  std::string name;
  DType dtype;
  Ints shape;  ///< With -1 for a dynamic size.
  std::vector<std::string> sizeNames;
};

/// A weight that a function updates.
struct State {
  Port port;
  int initial;  ///< The number of a constant.
};

struct Operand {
  enum Kind : uint8_t { Input, State, Constant, Key, Value } kind;
  int index = 0;

  bool operator==(const Operand&) const = default;
};

struct CompiledPlan {
  Plan plan;
  Ints kernels;  ///< Where each begins, in the code for the plan's instruction set.
};

struct Stage {
  std::vector<Operand> operands;
  std::vector<CompiledPlan> plans;
  /// For all but the last: the symbol that its first output gives a value. The others are the
  /// program's next values.
  int symbol = -1;
};

struct Program {
  std::vector<Guard> guards;
  std::vector<Stage> stages;
  std::vector<Shape> outputShapes;
};

struct Function {
  std::string name;
  std::vector<Port> inputs, results;
  std::vector<Shape> inputSizes;  ///< With their symbols, or empty.
  SizeRules rules;
  /// For each output of a program: the input or state that it updates, or none for a result.
  std::vector<std::optional<Operand>> updates;
  std::vector<Program> programs;
};

/// It runs at any address that begins a page, once the address of each import has been written to
/// its start.
struct Code {
  InstructionSet isa;
  std::vector<std::string> imports;
  std::vector<std::byte> image;
};

struct Description {
  std::vector<Constant> constants;
  std::vector<State> states;
  std::vector<Function> functions;
  std::vector<Code> code;
};

/// The packing of a layout that suits files.
Packing packingOf(const PackedLayout& layout, const Machine& machine);

}  // namespace lazuli::runtime::file
