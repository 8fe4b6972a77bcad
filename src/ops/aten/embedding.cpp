// Rows of a table, one by one or pooled in bags, and their gradients.

#include "ops/aten/indices.h"
#include "ops/aten/order.h"
#include "ops/define.h"

namespace lazuli::ops {
namespace {

enum BagMode : uint8_t { kBagSum, kBagMean, kBagMax };

/// The bag of each id.
struct Bags {
  Bags(const Tensor& ids, const Tensor& offsets, Size count, int64_t padding)
      : count(count), of(0), counted(ids != padding) {
    require(ids.rank() == 1 && offsets.rank() == 1 && count >= 0 && category(offsets.dtype) == 1,
            "the ids and their offsets must be vectors of integers");
    Tensor starts = offsets.to(DType::Int64), index = iota(offsets.shape[0]);
    Tensor before = gather(starts, elementsAt(index - 1, 0));
    checkAll(where(index == 0, starts == 0, starts >= before) & (starts <= ids.shape[0]), starts,
             "the offsets must rise from 0 within the ids, but one is {}", false);
    of = searchSorted(starts, iota(ids.shape[0]), true) - 1;
    counted = unsqueeze(counted & (of < count), 1);
  }

  Indexing rows(Size width) const { return {{of.shape[0], width}, {-1, 1}, {unsqueeze(of, 1)}}; }
  Tensor pooled(Fn fn, const Tensor& values) const {
    Tensor identity = identityOf(fn, values.dtype),
           start = broadcast(identity, {count, values.shape[1]});
    return count == 0 ? start
                      : scatter(start, rows(values.shape[1]), where(counted, values, identity), fn);
  }
  Tensor sizes() const { return pooled(Fn::Add, counted.to(DType::Int64)); }

  Size count;
  Tensor of, counted;
};

Results embeddingBag(const Tensor& table, const Tensor& ids, const Tensor& offsets, int64_t mode,
                     const optional<Tensor>& weights, bool hasEnd, int64_t padding, bool learns) {
  require(table.rank() == 2 && mode >= kBagSum && mode <= kBagMax &&
              (!weights || (mode == kBagSum && weights->shape == ids.shape)),
          "needs a matrix, a mode, and weights only for a sum, one for each id");
  requireFloats({weights});
  Bags bags(ids, offsets, offsets.numel() - int(hasEnd), padding);
  Tensor rows = gather(table, slices(table, 0, ids)), sizes = bags.sizes();
  Tensor result = bags.pooled(mode == kBagMax ? Fn::Max : Fn::Add,
                              weights ? rows * unsqueeze(*weights, 1) : rows);
  if (mode == kBagMean) result = result / maximum(sizes, 1);
  Tensor counts = flat(sizes), winners = counts;
  if (mode == kBagSum)
    counts = winners = full({learns ? bags.count : offsets.numel()}, 0, DType::Int64);
  if (mode == kBagMax) {
    Tensor wins = rows == gather(result, bags.rows(table.shape[1]));
    Tensor first = bags.pooled(Fn::Min, where(wins, positions(rows.shape, 0), ids.numel()));
    winners = ids.numel() == 0 ? first * 0
                               : where(sizes > 0, gather(ids, {first.shape, {-1}, {first}}), 0);
    result = where(sizes > 0, result, 0);
  }
  // Eager's fast path leaves out the bags of the ids.
  bool isFast = mode == kBagSum && table.dtype != DType::Float64 && padding < 0 &&
                table.strides()[1] == 1 && (!weights || weights->strides()[0] == 1);
  DType dtype = promoteTypes(ids.dtype, offsets.dtype);
  return {result, (isFast ? narrow(bags.of, 0, 0, 0) : bags.of).to(dtype), counts.to(dtype),
          winners.to(dtype)};
}

}  // namespace

LAZULI_OP("aten::embedding", (Tensor weight, Tensor ids, Ignored /*padding*/,
                              Ignored /*byFrequency*/, Ignored /*sparse*/)) {
  require(weight.rank() == 2, "the weight must be a matrix, not of shape {}", weight.shape);
  return gather(weight, slices(weight, 0, ids));
}

LAZULI_NUMERIC_OP("aten::embedding_dense_backward",
                  (Tensor grad, Tensor ids, Size rows, int64_t padding, bool byFrequency)) {
  Tensor zeros = full({rows, grad.size(-1)}, 0, grad.dtype);
  if (byFrequency) {
    Tensor counts = full({rows, 1}, 0, grad.dtype);
    Indexing indexing = slices(counts, 0, ids);
    grad = grad / gather(scatter(counts, indexing, 1, Fn::Add), indexing);
  }
  if (padding >= 0) grad = where(unsqueeze(ids == padding, ids.rank()), false, grad);
  return scatter(zeros, slices(zeros, 0, ids), grad, Fn::Add);
}

LAZULI_FLOAT_OP("aten::_embedding_bag",
                (Tensor table, Tensor ids, Tensor offsets, Ignored /*byFrequency*/, int64_t mode,
                 Ignored /*sparse*/, optional<Tensor> weights, bool hasEnd, int64_t padding)) {
  return embeddingBag(table, ids, offsets, mode, weights, hasEnd, padding, true);
}

LAZULI_FLOAT_OP("aten::_embedding_bag_forward_only",
                (Tensor table, Tensor ids, Tensor offsets, Ignored /*byFrequency*/, int64_t mode,
                 Ignored /*sparse*/, optional<Tensor> weights, bool hasEnd, int64_t padding)) {
  return embeddingBag(table, ids, offsets, mode, weights, hasEnd, padding, false);
}

LAZULI_FLOAT_OP("aten::_embedding_bag_backward",
                (Tensor grad, Tensor ids, Tensor offsets, Ignored /*bags*/, Ignored /*sizes*/,
                 Tensor winners, Size rows, bool byFrequency, int64_t mode, bool sparse,
                 optional<Tensor> weights, int64_t padding)) {
  require(!sparse && !byFrequency, "its gradient is sparse or scaled by frequency");
  Bags bags(ids, offsets, grad.size(0), padding);
  Tensor zeros = full({rows, grad.size(1)}, 0, grad.dtype);
  if (mode == kBagMax)
    return scatter(zeros, elementsAt(winners, 0), where(bags.sizes() > 0, grad, 0), Fn::Add);
  Tensor share = gather(mode == kBagMean ? grad / bags.sizes() : grad, bags.rows(grad.size(1)));
  if (weights) share = share * unsqueeze(*weights, 1);
  return scatter(zeros, slices(zeros, 0, ids), where(bags.counted, share, 0), Fn::Add);
}

LAZULI_FLOAT_OP("aten::_embedding_bag_per_sample_weights_backward",
                (Tensor grad, Tensor table, Tensor ids, Tensor offsets, Ignored /*bags*/,
                 Ignored /*mode*/, int64_t padding)) {
  Bags bags(ids, offsets, grad.size(0), padding);
  Tensor products = gather(grad, bags.rows(grad.size(1))) * gather(table, slices(table, 0, ids));
  return flat(where(bags.counted, sum(products, {1}), 0));
}

}  // namespace lazuli::ops
