// The innermost level of every matmul and convolution of ours.
//
// The right operand is packed into panels: 64 columns, row after row. The left operand stays where
// it is, and is given as a pointer for each row. A tile of the result, 6 rows of 64 columns (16
// with AVX2 and NEON, or more if the rows are fewer), stays in registers while both are read.

#pragma once

#include "runtime/core/bound_kernel.h"
#include "runtime/gemm/matrix.h"

namespace lazuli::runtime {

inline constexpr int64_t kPanel = 64, kTileRows = 6;

inline int64_t panelsOf(int64_t columns) { return divideCeil(columns, kPanel); }
inline Span columnsOf(int64_t panel, int64_t columns) {
  return {panel * kPanel, std::min((panel + 1) * kPanel, columns)};
}

/// Copies the first `depth` rows and `width` columns, and pads the rows with zeros.
void packPanel(InstructionSet isa, const SourceMatrix& source, int64_t depth, int64_t width,
               float* panel, int64_t stride = kPanel);

/// Copies the first `rows` and `columns` of a matrix whose rows are contiguous, or else slowly.
void copyRows(InstructionSet isa, const SourceMatrix& source, int64_t rows, int64_t columns,
              const Matrix& copy, float factor = 1);

struct MicroGemm {
  /// For each segment, a pointer for each row, to `depth` elements that are `step` apart.
  const float* const* left;
  int64_t segments, depth, step;
  /// `segments * depth` rows.
  const float* panel;
  /// The part of the whole result, which starts at `result.data`.
  Span rows, columns;
  Matrix result;
  /// Added to the product, unless its data is null. It may be the result itself.
  Matrix addend;
  const EpilogueCall* epilogue = nullptr;
  /// Each float of both operands really is two terms in bfloat16. The machine must multiply those.
  bool isPaired = false;
};

/// `upcoming` is fetched evenly. `besides` is a single run, of which each tile fetches a share.
void multiply(InstructionSet isa, const MicroGemm& product, const PrefetchRange& upcoming,
              const PrefetchRange& besides = {});

/// Memory is fastest when it is read in a few long streams, which the processor fetches by itself.
inline constexpr int kStreams = 4;

/// Like `multiply`, for one row, one segment with a step of 1, and a whole panel that is in no
/// cache.
void streamPanel(InstructionSet isa, const MicroGemm& product);

}  // namespace lazuli::runtime
