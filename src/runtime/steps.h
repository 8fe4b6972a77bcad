// The kinds of step that a program is made of.

#pragma once

#include <memory>
#include <string>
#include <variant>

#include "runtime/step.h"
#include "support/function.h"

namespace lazuli::runtime {

/// Generated code that works through the items `[begin, end)`, which are independent.
using KernelFunction = void(std::byte* const* pointers, const int64_t* parameters, int64_t begin,
                            int64_t end);

struct KernelLaunch {
  std::shared_ptr<KernelFunction> function;
  std::vector<std::pair<int, Size>> pointers;  ///< Slots and offsets in bytes.
  Shape parameters;
  Size items;
  Size work;  ///< Roughly, the scalar operations of all items.
};
Step kernelStep(KernelLaunch launch);

/// Copies matrices of float32 with contiguous columns to ones with contiguous rows. They have at
/// least `kNarrowestTransposed` rows. With as many columns, whole squares are copied at once.
Step transposeStep(View source, View result);
inline constexpr int64_t kNarrowestTransposed = 16;

/// Throws `CheckError` unless `culprit` holds the lowest int64.
Step checkStep(View culprit, std::string message, int64_t origin, bool aboutIndex);

/// A kernel that a matmul or a convolution runs on each piece of its result, while that is in the
/// cache. Item `block * rows + row` covers `width` columns of one row.
struct Epilogue {
  KernelLaunch launch;
  int64_t width;  ///< A power of two, up to `kWidestEpilogue`.
};
inline constexpr int64_t kWidestEpilogue = 64;

/// Whether a matmul can take this as an operand: rows or columns must be contiguous.
bool isMatrixLayout(const View& view);

/// The result's rows and the bias are contiguous, and in float32.
struct Matmul {
  View lhs, rhs;
  std::optional<View> bias;
  View result;
};
/// Independent products in float32. With an epilogue there is one, of rank 2.
Step matmulStep(std::vector<Matmul> matmuls, std::optional<Epilogue> epilogue);
/// For operands in bfloat16.
Step libraryMatmulStep(Matmul matmul);

/// Batched matmuls and kernels that a thread runs one after another for one item of the batch, such
/// as one head of attention.
struct Chain {
  Size batch;
  std::vector<std::variant<Matmul, KernelLaunch>> links;
  std::vector<int> slots;
  /// Slots, with their bytes, that nothing else uses. Only one item's share of them ever exists.
  std::vector<std::pair<int, Size>> inner;
  size_t slotCount;
};
Step chainStep(Chain chain);
/// Whether this many equal pieces of work keep all threads busy.
bool sharesOutWell(int64_t items);

/// `input` and `output` must be channels-last, and `filter` dense in any order.
struct Convolution {
  enum Direction : uint8_t { Forward, GradInput, GradFilter } direction;
  /// One of these is written, in float32: the output, or the gradient in place of the input or the
  /// filter. The other two are in float32 or in bfloat16.
  View input, filter, output;
  std::optional<View> bias;
  Ints strides, padding, dilations;
  int64_t groups;

  View& result() { return direction == Forward ? output : direction == GradInput ? input : filter; }
  DType operandType() const { return (direction == Forward ? input : output).dtype; }
};
bool takesEpilogue(const Convolution& convolution);
Step convolutionStep(Convolution convolution, std::optional<Epilogue> epilogue);
Step libraryConvolutionStep(Convolution convolution);
Cost costOf(const Convolution& convolution, const Binding& binding);

// These take the operands and the result of the primitive of their name. Images and bins must be
// channels-last, and the rest contiguous.
Step scanStep(View input, Fn fn, View result);
Step argsortStep(View input, bool descending, View result);
Step nmsStep(View boxes, double threshold, View result);
Step roiAlignStep(View images, View regions, int64_t samples, View bins);
Step roiAlignGradStep(View bins, View regions, int64_t samples, View images);

class Program;

/// `prim.if` with two bodies, and `prim.while` with one. All views must be contiguous.
Step controlStep(std::vector<View> operands, std::vector<std::shared_ptr<Program>> bodies,
                 std::vector<View> results);

/// Whether the processor has instructions that multiply in bfloat16.
bool multipliesBfloat16();

}  // namespace lazuli::runtime
