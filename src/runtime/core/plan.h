// A plan is data: numbered slots of memory, and steps that read and write them. For
// `relu(x @ w)`, where w does not change from run to run, it prints as
//
//     %0 = input 0, 2048*s0 bytes
//     %1 = input 1, 524288 bytes
//     %2 = prepared 0, 524288 bytes
//     %3 = output 0, 1024*s0 bytes
//     preparation 0: input 1
//     step 0, mm + relu: matmul %0[s0, 512] by %2[512, 256] to %3[s0, 256], then kernel 0
//
// Sizes are polynomials in the symbols, so one plan serves all sizes that pass its guards. It is
// made for an instruction set, but for no number of threads. `run/loaded_plan.h` runs it.
#pragma once

#include "runtime/core/step.h"
#include "support/hash.h"

namespace lazuli::runtime {

/// Of an output that begins with all of an input, which no step copies. It is a `GrowingBlock`.
struct Growth {
  int input;
  Size sequences, runBytes;
};

/// A piece of memory that steps refer to by number.
struct Slot {
  enum Kind : uint8_t {
    Input,      ///< Input number `index`.
    Output,     ///< Output number `index`.
    Prepared,   ///< The result of preparation number `index`.
    Temporary,  ///< In the arena, from step `first` to step `last`.
    Unused,
  } kind;
  Size bytes;
  int index = -1;
  int first = 0, last = 0;  ///< The steps that use it. `first` is -1 if none does.
  /// The slot whose memory this one takes over, or -1.
  int reuses = -1;
  /// An input that nobody reads after this plan.
  bool isSpent = false;
  /// It takes over an input, and the step that writes to it can be undone.
  bool isLogged = false;
  std::optional<Growth> growth;
};

/// Work on inputs that rarely change. Its result is kept until one of them does.
struct Preparation {
  Hash recipe;
  std::vector<int> inputs;     ///< The result is kept with the first.
  std::optional<int> subplan;  ///< None if the result is the first input, perhaps packed.
  /// Then one step reads the result, whole, and may have it packed. Any other may have many
  /// readers.
  bool isWeight = false;
};

struct Plan {
  InstructionSet isa;
  std::vector<Guard> guards;
  std::vector<Slot> slots;
  std::vector<Preparation> preparations;
  std::vector<Step> steps;
  std::vector<Plan> subplans;  ///< They share its kernels and its symbols.
  int outputCount = 0;
};

std::string toString(const Plan& plan);

}  // namespace lazuli::runtime
