// The schema of a file's description. A struct is the list of these fields, in this order. Most
// name all of their struct's, so that a new field fails to compile until the format has it too.
#pragma once

#include <tuple>

#include "runtime/file/description.h"

namespace lazuli::runtime::file {

#define LAZULI_FIELDS(Type, ...)      \
  inline auto fieldsOf(Type& whole) { \
    auto& [__VA_ARGS__] = whole;      \
    return std::tie(__VA_ARGS__);     \
  }

LAZULI_FIELDS(Description, constants, states, functions, code)
LAZULI_FIELDS(Constant, bytes, forms)
LAZULI_FIELDS(Form, layout, offset, bytes)
LAZULI_FIELDS(PackedLayout, kind, numbers)
LAZULI_FIELDS(State, port, initial)
LAZULI_FIELDS(Port, name, dtype, shape, sizeNames)
LAZULI_FIELDS(Code, isa, imports, image)
LAZULI_FIELDS(Function, name, inputs, results, inputSizes, rules, updates, programs)
LAZULI_FIELDS(SizeRules, conditions, symbolNames)
LAZULI_FIELDS(Condition, alternatives)
LAZULI_FIELDS(Guard, left, right, isLess, answer)
LAZULI_FIELDS(Operand, kind, index)
LAZULI_FIELDS(Program, guards, stages, outputShapes)
LAZULI_FIELDS(Stage, operands, plans, symbol)
LAZULI_FIELDS(CompiledPlan, plan, kernels)

LAZULI_FIELDS(Plan, isa, guards, slots, preparations, steps, subplans, outputCount)
LAZULI_FIELDS(Slot, kind, bytes, index, first, last, reuses, isSpent, isLogged, growth)
LAZULI_FIELDS(Growth, input, sequences, runBytes)
/// The builder has done all work on weights, and only packing is left.
inline auto fieldsOf(Preparation& whole) { return std::tie(whole.inputs, whole.isWeight); }
LAZULI_FIELDS(Step, action, provenance, bytes, undo)
/// A source line would tell of the builder's folders.
inline auto fieldsOf(Provenance& whole) { return std::tie(whole.name); }

LAZULI_FIELDS(View, slot, dtype, shape, strides, offset)
LAZULI_FIELDS(KernelLaunch, kernel, pointers, parameters, items, work)
LAZULI_FIELDS(Epilogue, launch, width, scratchStride)
LAZULI_FIELDS(Transpose, source, result)
LAZULI_FIELDS(InPlace, source, result)
LAZULI_FIELDS(Check, culprit, message, origin, aboutIndex)
LAZULI_FIELDS(Matmul, lhs, rhs, bias, result)
LAZULI_FIELDS(MatmulGroup, matmuls, epilogue)
LAZULI_FIELDS(Chain, batch, links, slots, inner)
LAZULI_FIELDS(AttentionInputs, query, key, value, mask, seed, scale, dropout, causal)
LAZULI_FIELDS(Attention, inputs, result)
LAZULI_FIELDS(AttentionGradient, inputs, grad, forQuery, forKey, forValue)
LAZULI_FIELDS(Convolution, direction, input, filter, output, bias, strides, padding, dilations,
              groups, allowsWinograd, method, epilogue)
LAZULI_FIELDS(QuantizedContraction, input, weight, inputZero, weightZero, weightScale, result,
              strides, padding, dilations, isDepthwise, epilogue)
LAZULI_FIELDS(ReferenceContraction, contraction)
LAZULI_FIELDS(Scan, input, fn, result)
LAZULI_FIELDS(Argsort, input, descending, result)
LAZULI_FIELDS(Nms, boxes, threshold, result)
LAZULI_FIELDS(RoiAlign, isGradient, images, regions, bins, samples)
LAZULI_FIELDS(Control, operands, bodies, results)
LAZULI_FIELDS(Fourier, kind, input, result)
LAZULI_FIELDS(GroupedMatmul, lhs, rhs, ends, result)

#undef LAZULI_FIELDS

inline auto fieldsOf(std::pair<int, Size>& pair) { return std::tie(pair.first, pair.second); }

// Which numbers each enumeration has.

inline bool isKnown(DType dtype) { return dtypeFromCode(int(dtype)).has_value(); }
inline bool isKnown(InstructionSet isa) { return isa <= InstructionSet::Neon; }
inline bool isKnown(Fn fn) { return isCombiner(fn); }
inline bool isKnown(Fourier::Kind kind) { return kind <= Fourier::ToReal; }
inline bool isKnown(Slot::Kind kind) { return kind <= Slot::Unused; }
inline bool isKnown(Operand::Kind kind) { return kind <= Operand::Value; }
inline bool isKnown(PackedLayout::Kind kind) { return PackedLayout{kind}.suitsFiles(); }
inline bool isKnown(ConvolutionMethod method) { return method <= ConvolutionMethod::General; }
inline bool isKnown(Convolution::Direction way) { return way <= Convolution::GradFilter; }

}  // namespace lazuli::runtime::file
