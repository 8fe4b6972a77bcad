// Matmuls by groups of rows, as in a mixture of experts, with sizes that the routing does not
// change.

#include "ops/define.h"

namespace lazuli::ops {
namespace {

/// Cuts groups of rows into equal blocks, so that one batched matmul serves them all. A block has
/// the groups' mean length, so there are at most twice as many blocks as groups. With `ends` of
/// `[4, 4, 6]`, the blocks hold the rows `[0, 1], [2, 3], [4, 5]` of the groups `0, 0, 2`.
class RowBlocks {
 public:
  RowBlocks(Size rows, const Tensor& ends)
      : rows_(rows),
        length_(larger(ceilDiv(rows, ends.shape[0]), 1)),
        count_(rows.isConstant() ? smaller(rows, 2 * ends.shape[0]) : 2 * ends.shape[0]),
        ends_(ends),
        starts_(shifted(ends, 0, 1, 0)),
        blocks_((ends - starts_ + (length_ - 1)) / length_),
        blockEnds_(scan(Fn::Add, blocks_, 0)),
        groups_(endsPassed(blockEnds_, count_)) {}

  /// `[blocks, length, columns]`, with zeros where a group has ended.
  Tensor cut(const Tensor& x) const {
    Tensor block = iota(count_) - pick(blockEnds_ - blocks_, groups_);
    Tensor row = unsqueeze(pick(starts_, groups_) + block * length_, 1) + iota(length_);
    Tensor isInside = row < unsqueeze(pick(ends_, groups_), 1);
    return where(unsqueeze(isInside, 2),
                 gather(x, {{count_, length_, x.shape[1]}, {-1, 2}, {unsqueeze(row, 2)}}), 0);
  }

  /// The reverse, with zeros after the last group.
  Tensor join(const Tensor& blocks) const {
    Tensor group = endsPassed(ends_, rows_);
    Tensor place = pick((blockEnds_ - blocks_) * length_ - starts_, group) + iota(rows_);
    Tensor all = reshape(blocks, {count_ * length_, blocks.shape[2]});
    return where(unsqueeze(group < ends_.shape[0], 1),
                 gather(all, {{rows_, all.shape[1]}, {-1, 1}, {unsqueeze(place, 1)}}), 0);
  }

  /// The matrix of each block's group, among matrices of this shape.
  Indexing matrices(const Shape& shape) const {
    return {{count_, shape[1], shape[2]}, {-1, 1, 2}, {along(groups_, 0, 3)}};
  }

 private:
  static Tensor endsPassed(const Tensor& ends, Size count) {
    return flat(sum((unsqueeze(iota(count), 1) >= ends).to(DType::Int64), {1}));
  }
  static Tensor pick(const Tensor& vector, const Tensor& places) {
    return gather(vector, elementsAt(places, 0));
  }

  Size rows_, length_, count_;
  Tensor ends_, starts_, blocks_, blockEnds_, groups_;
};

/// `[rows, depth]` by `[groups, depth, columns]`, or else `[rows, depth]` by `[depth, columns]`
/// with the depth in groups, which gives a matrix for each.
Tensor groupedProduct(const Tensor& a, Tensor b, const Tensor& offsets) {
  require(a.rank() == 2 && (b.rank() == 2 || b.rank() == 3) && a.shape[1] == b.size(-2) &&
              isFloat(a.dtype) && a.dtype == b.dtype,
          "cannot multiply {} of shape {} by {} of shape {}", a.dtype, a.shape, b.dtype, b.shape);
  const bool groupsRows = b.rank() == 3;
  require(offsets.rank() == 1 && category(offsets.dtype) == 1 && offsets.shape[0] > 0 &&
              (!groupsRows || offsets.shape[0] == b.shape[0]),
          "needs an offset for each group, not the shape {}", offsets.shape);
  const Size length = a.shape[!groupsRows];
  const Shape shape =
      groupsRows ? Shape{a.shape[0], b.shape[2]} : Shape{offsets.shape[0], a.shape[0], b.shape[1]};
  checkAll(offsets >= shifted(offsets, 0, 1, 0), offsets,
           "the offsets must not fall, but one is {}", false);
  if (isKnownZero(length)) return full(shape, 0, a.dtype);
  Tensor left = a.to(widened(a.dtype)), ends = clamp(offsets.to(DType::Int64), 0, length);
  auto define = [&] {
    RowBlocks blocks(length, ends);
    if (groupsRows)
      return Tensors{blocks.join(
          matmul(blocks.cut(left), gather(b, blocks.matrices(b.shape)).to(left.dtype)))};
    Tensor products =
        matmul(transposed(blocks.cut(transposed(left))), blocks.cut(b).to(left.dtype));
    return Tensors{scatter(full(shape, 0, left.dtype), blocks.matrices(shape), products, Fn::Add)};
  };
  return composite("grouped_matmul", {{"lhs", left}, {"rhs", b}, {"ends", ends}}, {}, define)[0].to(
      a.dtype);
}

}  // namespace

LAZULI_OP("lazuli::grouped_mm transformers::grouped_mm_fallback",
          (Tensor a, Tensor b, Tensor offsets)) {
  return groupedProduct(a, b, offsets);
}

LAZULI_OP("aten::_grouped_mm", (Tensor a, Tensor b, optional<Tensor> offsets, optional<Tensor> bias,
                                optional<DType> dtype)) {
  require(!bias && dtype.value_or(a.dtype) == a.dtype && a.dtype != DType::Float64,
          "takes no bias, no float64 and no other dtype for its result");
  require(offsets ? offsets->dtype == DType::Int32 : a.rank() == 3, "needs offsets of int32");
  if (!offsets) return call("aten::bmm", {a, b});
  if (a.rank() == 2) return groupedProduct(a, b, *offsets);
  require(a.rank() == 3 && b.rank() == 2, "cannot multiply the shapes {} and {}", a.shape, b.shape);
  return transposed(groupedProduct(transposed(b), transposed(a), *offsets));
}

}  // namespace lazuli::ops
