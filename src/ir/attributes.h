// The attributes by which a module says how it is to be called. `docs/exporting.md` describes those
// that are saved.
#pragma once

#include <llvm/ADT/StringRef.h>

namespace lazuli::attribute {

using Name = llvm::StringLiteral;

// On the module.
inline constexpr Name kFormat = "lazuli.format", kTarget = "lazuli.target";
/// It is printed and saved with its ops' locations.
inline constexpr Name kLocations = "lazuli.locations";

/// On the function: the comparisons of sizes that must hold, as text.
inline constexpr Name kGuards = "lazuli.guards";
/// On the function for the checks: the message of each.
inline constexpr Name kChecks = "lazuli.checks";
/// On the function for a kept op: that op's name, and its arguments that are no tensors.
inline constexpr Name kOp = "lazuli.op", kSettings = "lazuli.settings";
/// On a kept op that cannot call: the name of its function.
inline constexpr Name kDefinition = "lazuli.definition";

// On an argument.
inline constexpr Name kName = "lazuli.name", kWeight = "lazuli.weight", kKey = "lazuli.key";
/// The elements of a weight that is an argument only while the module is being rewritten.
inline constexpr Name kValue = "lazuli.value";
/// Its sizes as text, if some are symbols.
inline constexpr Name kSizes = "lazuli.sizes";
/// The order in memory that its dimensions must have, if the model depends on that.
inline constexpr Name kDimOrder = "lazuli.dim_order";
/// The value that an int was traced with.
inline constexpr Name kHint = "lazuli.hint";

/// On a result: the number of the argument whose new value it is.
inline constexpr Name kUpdates = "lazuli.updates";

// On an argument or a result: what PyTorch sees, where the target has another type.
inline constexpr Name kDType = "lazuli.dtype", kShape = "lazuli.shape";

/// On either: PyTorch sees complex numbers, where the function has pairs in a last dimension.
inline constexpr Name kComplex = "lazuli.complex";

/// On either: the user's name for each dynamic size, or a formula in those names.
inline constexpr Name kDimNames = "lazuli.dim_names";

// The rest say for which call a function is being compiled.

/// On an argument: the numbers or symbols for a tensor's sizes, or for an int's value.
inline constexpr Name kBoundSizes = "torch.sizes";
/// On an argument or a result: its dimensions in the order of memory.
inline constexpr Name kOrder = "torch.order";
/// On an argument that is passed as its whole storage: that one's length, an offset and strides.
inline constexpr Name kWindow = "torch.window";
/// On the function: the first few of the sizes that depend on the data.
inline constexpr Name kDataSizes = "torch.data_sizes";
/// On a lowered function whose only result is the next of those sizes.
inline constexpr Name kProbe = "prim.probe";

/// Among a kept op's settings: the parameter that each operand is for.
inline constexpr llvm::StringLiteral kOperands = "lazuli.operands";

}  // namespace lazuli::attribute
