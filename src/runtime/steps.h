// The kinds of step that a program is made of.

#pragma once

#include <memory>
#include <string>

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

/// Throws `CheckError` unless `culprit` holds the lowest int64.
Step checkStep(View culprit, std::string message, int64_t origin, bool aboutIndex);

/// Whether `matmulStep` can take this as an operand: rows or columns must be contiguous.
bool isMatrixLayout(const View& view);
/// In float32. The result's rows and the bias must be contiguous.
Step matmulStep(View lhs, View rhs, std::optional<View> bias, View result);

/// In float32. `input` and `output` must be channels-last, and `filter` dense in any order.
struct Convolution {
  enum Direction : uint8_t { Forward, GradInput, GradFilter } direction;
  /// One of these is written: the output, or the gradient in place of the input or the filter.
  View input, filter, output;
  std::optional<View> bias;
  Ints strides, padding, dilations;
  int64_t groups;
};
Step convolutionStep(Convolution convolution);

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

/// 16 with AVX-512 and otherwise 8. oneDNN decides, so `ONEDNN_MAX_CPU_ISA` limits all code alike.
int floatLanes();

}  // namespace lazuli::runtime
