// A product whose right operand has contiguous columns, as the weight of a linear layer has, needs
// no packing: each element of the result is a dot product, whose lanes are added up at the end.

#pragma once

#include "runtime/gemm/micro_kernel.h"

namespace lazuli::runtime {

/// As many as the registers allow.
constexpr int mostDotRows(int lanes) { return lanes == 16 ? kTileRows : kTileRows / 2; }

/// Like `multiply`, for so few rows, one segment with a step of 1, and no epilogue. `right` takes
/// the place of the panel.
void multiplyByColumns(InstructionSet isa, const MicroGemm& product, const SourceMatrix& right,
                       const PrefetchRange& upcoming);

/// The same for columns that are in no cache. It takes them from `kStreams` places in turn.
void streamColumns(InstructionSet isa, const MicroGemm& product, const SourceMatrix& right);

}  // namespace lazuli::runtime
