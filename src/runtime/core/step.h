// The kinds of step that a plan is made of. They are descriptions, and hold no code.
#pragma once

#include <string>
#include <variant>

#include "runtime/platform/machine.h"
#include "support/dtype.h"
#include "support/function.h"
#include "support/shape.h"

namespace lazuli::runtime {

/// A strided tensor in one of a plan's slots. Strides and offset count elements.
struct View {
  int slot;
  DType dtype;
  Shape shape, strides;
  Size offset;
};

/// A call of generated code, which works through independent items.
struct KernelLaunch {
  int kernel;                                  ///< Its number among the plan's kernels.
  std::vector<std::pair<int, Size>> pointers;  ///< Slots and offsets in bytes.
  Shape parameters;
  Size items;
  Size work;  ///< Roughly, the scalar operations of all items.
};

/// A kernel that a matmul or a convolution runs on each piece of its result, while that is in the
/// cache. Item `block * rows + row` covers `width` columns of one row.
struct Epilogue {
  static constexpr int64_t kWidest = 64, kWidestForOneRow = 32;

  KernelLaunch launch;
  int64_t width;  ///< A power of two.
  /// If not 0, nothing else reads the contraction's own result. Each piece of that then lies in
  /// scratch memory, with its rows so far apart.
  int64_t scratchStride = 0;
};

/// Copies matrices of float32 with contiguous columns to ones with contiguous rows.
struct Transpose {
  /// The fewest rows. With as many columns, whole squares are copied at once.
  static constexpr int64_t kNarrowest = 16;

  View source, result;
};

/// Stands for a copy that is not made, since `result` takes over the memory of `source`.
struct InPlace {
  int source, result;
};

/// Throws `CheckError` unless `culprit` holds the lowest int64.
struct Check {
  View culprit;
  std::string message;
  int64_t origin;
  bool aboutIndex;
};

/// The operands have contiguous rows or columns. Both are in bfloat16, or else `lhs` is in float32
/// and `rhs` in that or in half precision. The result's rows and the bias are contiguous, and in
/// float32.
struct Matmul {
  View lhs, rhs;
  std::optional<View> bias;
  View result;
};

bool isMatrixLayout(const View& view);

/// Independent matmuls. With an epilogue or in bfloat16 there is only one.
struct MatmulGroup {
  std::vector<Matmul> matmuls;
  std::optional<Epilogue> epilogue;
};

/// The composite of this name. All views but the seed have the same leading dimensions, and all but
/// that and the mask have contiguous rows. What is read may be in half precision.
struct AttentionInputs {
  View query, key, value;
  std::optional<View> mask, seed;
  double scale, dropout;
  bool causal;
};

struct Attention {
  AttentionInputs inputs;
  View result;
};

struct AttentionGradient {
  AttentionInputs inputs;
  View grad, forQuery, forKey, forValue;
};

/// `convolution_step.cpp` says what each is for.
enum class ConvolutionMethod : uint8_t { Matmul, Grouped, Planar, FilterGradient, General };

/// `input` and `output` must be channels-last, and `filter` dense in any order.
struct Convolution {
  enum Direction : uint8_t { Forward, GradInput, GradFilter } direction;
  /// One of these is written, in float32: the output, or the gradient in place of the input or the
  /// filter. The other two are in float32 or in bfloat16.
  View input, filter, output;
  std::optional<View> bias;
  Ints strides, padding, dilations;
  int64_t groups;
  bool allowsWinograd;
  ConvolutionMethod method;
  std::optional<Epilogue> epilogue;

  View& result() { return direction == Forward ? output : direction == GradInput ? input : filter; }
  DType operandType() const { return (direction == Forward ? input : output).dtype; }
  bool takesEpilogue() const {
    if (operandType() != DType::Float32) return direction == Forward;
    return direction != GradFilter && method != ConvolutionMethod::General;
  }
};

/// A signal is an image of one line.
Convolution inTwoDimensions(Convolution convolution);
/// It compares sizes, and so belongs to planning.
ConvolutionMethod chooseMethod(const Convolution& convolution, InstructionSet isa);

/// Steps that a thread can run one after another for one item of the batch, such as one head of
/// attention that a model spells out, or one image. Its convolutions go forward.
struct Chain {
  Size batch;
  std::vector<std::variant<Matmul, KernelLaunch, Convolution>> links;
  std::vector<int> slots;
  /// Slots, with their bytes, that nothing else uses. They lie in scratch memory.
  std::vector<std::pair<int, Size>> inner;
};

/// The composite of this name: a convolution by a weight of int8, or without strides a matmul by
/// its transpose. `input` and `result` are channels-last, and the others are dense in any order.
struct QuantizedContraction {
  View input, weight;
  std::optional<View> inputZero, weightZero, weightScale;
  View result;
  Ints strides, padding, dilations;
  bool isDepthwise;
  std::optional<Epilogue> epilogue;
};

/// For the backend "reference": plain loops, which share nothing with the tuned ones.
struct ReferenceContraction {
  std::variant<Matmul, Convolution> contraction;
};

// These take the operands and the result of the primitive of their name. Images and bins must be
// channels-last, and the rest contiguous.

struct Scan {
  View input;
  Fn fn;
  View result;
};

struct Argsort {
  View input;
  bool descending;
  View result;
};

struct Nms {
  View boxes;
  double threshold;
  View result;
};

/// It writes the bins, or else their gradient for the images.
struct RoiAlign {
  bool isGradient;
  View images, regions, bins;
  int64_t samples;
};

/// `prim.if` with two bodies, and `prim.while` with one. All views must be contiguous.
struct Control {
  std::vector<View> operands;
  std::vector<int> bodies;  ///< Numbers of subplans.
  std::vector<View> results;
};

/// The composites `fft`, `rfft` and `irfft`, of each row. All views are contiguous, and one of
/// complex numbers has their two parts in a third dimension. Nothing is normalised.
struct Fourier {
  enum Kind : uint8_t { Forward, Inverse, FromReal, ToReal } kind;
  View input, result;
};

/// The composite `grouped_matmul`. `ends` cuts the rows of `lhs` into groups if `rhs` has a matrix
/// for each, and otherwise the terms of the sum. The operands are as for `Matmul`.
struct GroupedMatmul {
  View lhs, rhs, ends, result;
};

using Action =
    std::variant<KernelLaunch, Transpose, InPlace, Check, MatmulGroup, Chain, Attention,
                 AttentionGradient, Convolution, QuantizedContraction, ReferenceContraction, Scan,
                 Argsort, Nms, RoiAlign, Control, Fourier, GroupedMatmul>;

/// Whether it is a check, may hold one, or takes memory as it runs.
inline bool canFail(const Action& action) {
  return std::holds_alternative<Check>(action) || std::holds_alternative<Control>(action) ||
         std::holds_alternative<Fourier>(action) || std::holds_alternative<GroupedMatmul>(action);
}

/// The op that a step comes from, and its source line.
struct Provenance {
  std::string name, line;
};

struct Step {
  Action action;
  Provenance provenance;
  Size bytes;  ///< That it reads and writes.
  /// For a step that writes into an input: puts back what that held, if a later step fails.
  std::optional<KernelLaunch> undo;
};

}  // namespace lazuli::runtime
