#pragma once

#include "runtime/gemm/micro_kernel.h"

namespace lazuli::runtime {

/// The left operand of a product. Each of its rows is made of segments, which may lie anywhere.
class LeftOperand {
 public:
  static constexpr int64_t kSlack = 32;

  virtual ~LeftOperand() = default;

  /// Writes a pointer for each of `rows`, to the part `depth` of one segment. It may copy to
  /// `spare`, which holds that much and `kSlack` more for each row.
  virtual void locate(Span rows, int64_t segment, Span depth, const float** pointers,
                      float* spare) const = 0;
  /// What some rows read beyond what the rows before them do, if that is one run.
  virtual PrefetchRange memoryOf(Span rows) const = 0;
};

/// A matrix product, cut into parts for threads and into blocks for the cache.
class BlockedGemm {
 public:
  struct Sizes {
    int64_t rows, columns, segments, depth;
  };
  struct Operands {
    const LeftOperand& left;
    SourceMatrix right;  ///< If it is packed, only its data counts.
    Matrix result;
    float* bias;  ///< May be null.
    const EpilogueCall& epilogue;
    bool isPaired = false;  ///< As for `MicroGemm`.
  };

  BlockedGemm(const Machine& machine, Sizes sizes, int threads, bool isPacked);

  bool isPacked() const { return isPacked_; }
  int parts() const { return rowParts_ * panelParts_; }
  /// The mean size of a part, against that of the largest.
  double evenness() const;
  size_t scratchBytesPerThread() const { return layout_.end * sizeof(float); }
  void run(const Operands& operands, int part, std::byte* scratch) const;

 private:
  /// Either some whole segments, or a part of one.
  struct Slice {
    Span segments, depth;
  };
  void divide(int threads);
  Span rowsOfRight(const Slice& slice) const;
  PrefetchRange upcoming(const SourceMatrix& right, const Slice& slice, int64_t panel,
                         bool isPacked) const;

  Machine machine_;
  Sizes sizes_;
  bool isPacked_;
  /// A part's share of the right operand is small, and stays in the cache while the rows go by.
  bool keepsRight_;
  int rowParts_ = 1, panelParts_ = 1;
  int64_t blockRows_;
  std::vector<Slice> slices_;
  struct {
    int64_t spare, pointers, end;
  } layout_;  // of the scratch memory, in floats, after the packed panels
};

/// A packed matrix holds its panels one after another.
inline int64_t packedFloats(int64_t depth, int64_t columns) {
  return panelsOf(columns) * depth * kPanel;
}

}  // namespace lazuli::runtime
