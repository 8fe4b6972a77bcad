// A product of few rows by a plain matrix with contiguous columns, such as the weight of a linear
// layer. Packing that would cost much beside the arithmetic, so the operands change roles: the rows
// are packed, the weight is read where it is, and the result is transposed. Rows that are too few
// for that, or are left over, are dot products.

#pragma once

#include "runtime/gemm/micro_kernel.h"

namespace lazuli::runtime {

class SkinnyGemm {
 public:
  struct Sizes {
    int64_t rows, columns, depth;
    bool isRightHalf = false;
  };
  struct Operands {
    Matrix left;         ///< With contiguous rows.
    SourceMatrix right;  ///< With contiguous columns.
    Matrix result;
    float* bias;  ///< May be null.
    const EpilogueCall& epilogue;
  };

  static bool suits(const Machine& machine, const Sizes& sizes);
  SkinnyGemm(const Machine& machine, const Sizes& sizes);

  size_t scratchBytes() const { return (sharedFloats() + threads_ * ownFloats()) * sizeof(float); }
  void run(const Operands& operands, std::byte* scratch) const;

  int threads() const { return threads_; }
  int64_t packedRows() const { return packedRows_; }
  /// For a caller who has put the transpose of those rows at the start of `scratch`, in panels.
  void runOnPacked(const Operands& operands, std::byte* scratch) const;

  int64_t parts() const { return parts_; }
  /// What a thread does in `runOnPacked`. Without packed rows it needs no scratch memory.
  void runPart(const Operands& operands, int64_t part, int thread, std::byte* scratch) const;

 private:
  bool readsWeightOnce() const;
  int64_t sharedFloats() const;
  int64_t sumFloats() const;
  int64_t ownFloats() const;
  void packRows(const Matrix& left, float* packed) const;
  void runPanels(const Operands& operands, Span panels, const float* packed, float* own) const;
  PrefetchRange fetch(const SourceMatrix& right, Span columns, Span depth) const;
  void multiplyPacked(const SourceMatrix& right, Span columns, Span depth, const float* packed,
                      const Matrix& sums, float* widened) const;
  void multiplyRest(const Operands& operands, Span columns, Span depth) const;
  void writeOut(const Operands& operands, Span columns, const Matrix& sums, float* spare) const;

  Machine machine_;
  Sizes sizes_;
  int64_t packedRows_;  ///< The first ones. The others are dot products.
  int64_t paddedRows_, sliceDepth_;
  int threads_;
  int64_t parts_;
  int64_t panelsUnderWay_;  ///< Of one part. Each has sums of its own.
};

}  // namespace lazuli::runtime
