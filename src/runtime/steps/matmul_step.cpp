// Chooses how matmuls run. The first row that fits decides.
//
//   both operands in bfloat16                          `bfloat16_steps.h`
//   a small result, and a long sum                     split-K
//   few rows, and a plain weight that lies by rows     row sums
//   few rows, and one that lies by columns             the skinny GEMM
//   any other                                          the blocked GEMM

#include "runtime/gemm/bound_matmul.h"
#include "runtime/gemm/row_sums.h"
#include "runtime/gemm/skinny_gemm.h"
#include "runtime/gemm/split_k.h"
#include "runtime/steps/bfloat16_steps.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

bool isSkinny(const Matmul& matmul, Binder& binder) {
  MatrixBatch left(matmul.lhs, binder), right(matmul.rhs, binder), result(matmul.result, binder);
  return !keepsPacked(matmul, binder) && result.size() == 1 && left.across == 1 &&
         right.down == 1 &&
         SkinnyGemm::suits(binder.machine, {result.rows, result.columns, left.columns});
}

struct BoundSkinnyGemm {
  BoundSkinnyGemm(const Matmul& matmul, Binder& binder)
      : left(matmul.lhs, binder),
        right(matmul.rhs, binder),
        result(matmul.result, binder),
        bias(binder.address(matmul.bias)),
        gemm(binder.machine, {result.rows, result.columns, left.columns, isHalf(right.dtype)}) {}

  SkinnyGemm::Operands operands(const Frame& frame, const EpilogueCall& epilogue) const {
    return {left.matrix(0, frame), right.source(0, frame), result.matrix(0, frame),
            bias ? elementsAt<float>(*bias, frame) : nullptr, epilogue};
  }

  MatrixBatch left, right, result;
  std::optional<Address> bias;
  SkinnyGemm gemm;
};

/// Those that pack nothing are so short that threads share out the parts of all of them at once.
Task bindSkinnyGemms(const MatmulGroup& group, Binder& binder) {
  const Machine& machine = binder.machine;
  std::vector<BoundSkinnyGemm> all;
  int64_t parts = 0;
  int threads = 1;
  bool packs = false;
  for (const Matmul& matmul : group.matmuls) {
    const BoundSkinnyGemm& bound = all.emplace_back(matmul, binder);
    parts += bound.gemm.parts();
    threads = std::max(threads, bound.gemm.threads());
    packs = packs || bound.gemm.packedRows();
    binder.needScratch(bound.gemm.scratchBytes());
    binder.cost.add(costOf(bound.left, bound.right, bound.result));
  }
  binder.useThreads(threads, busyShare(parts, threads));
  return
      [=, finish = BoundEpilogue(group.epilogue, binder, all[0].result.rows)](const Frame& frame) {
        const EpilogueCall epilogue = finish.in(frame);
        if (packs) {
          for (const BoundSkinnyGemm& each : all)
            each.gemm.run(each.operands(frame, epilogue), frame.scratch);
          return;
        }
        parallelForStealing(machine, threads, parts, [&](int thread, int64_t part) {
          auto each = all.begin();
          while (part >= each->gemm.parts()) part -= each++->gemm.parts();
          each->gemm.runPart(each->operands(frame, epilogue), part, thread, frame.scratch);
        });
      };
}

Task bindBlockedGemms(const MatmulGroup& group, Binder& binder) {
  const Machine& machine = binder.machine;
  std::vector<BoundMatmul> all;
  int64_t items = 0;
  int threads = 1;
  size_t scratch = 0;
  for (const Matmul& matmul : group.matmuls) {
    const BoundMatmul& bound = all.emplace_back(matmul, binder, machine.threads);
    items += bound.items();
    threads = std::max(threads, bound.threads());
    scratch = std::max(scratch, bound.scratchBytesPerThread());
    binder.cost.add(bound.cost());
  }
  binder.useThreads(threads, busyShare(items, threads) * all[0].evenness());
  binder.needScratch(scratch * threads);
  int64_t rows = binder.evaluate(group.matmuls[0].result.shape[0]);
  return [=, finish = BoundEpilogue(group.epilogue, binder, rows)](const Frame& frame) {
    EpilogueCall epilogue = finish.in(frame);
    parallelForStealing(machine, threads, items, [&](int thread, int64_t item) {
      auto matmul = all.begin();
      while (item >= matmul->items()) item -= matmul++->items();
      matmul->run(frame, item, frame.scratch + thread * scratch, epilogue);
    });
  };
}

Task bindOneByOne(const MatmulGroup& group, Binder& binder) {
  std::vector<Task> tasks;
  for (const Matmul& matmul : group.matmuls)
    tasks.push_back(isEmpty(matmul, binder) ? bindEmptyMatmul(matmul, group.epilogue, binder)
                                            : bindStep(MatmulGroup{{matmul}}, binder));
  return inTurn(std::move(tasks));
}

}  // namespace

bool isMatrixLayout(const View& view) {
  Size rows = view.shape.end()[-2], columns = view.shape.back();
  Size down = view.strides.end()[-2], across = view.strides.back();
  if (columns == 1 || across == 1) return rows == 1 || down >= columns;
  return (rows == 1 || down == 1) && across >= rows;
}

Task bindStep(const MatmulGroup& group, Binder& binder) {
  const auto& [matmuls, epilogue] = group;
  if (std::ranges::any_of(matmuls, [&](const Matmul& each) { return isEmpty(each, binder); }))
    return bindOneByOne(group, binder);
  if (matmuls[0].lhs.dtype != DType::Float32) return bindBfloat16(matmuls[0], epilogue, binder);
  for (auto* bind : {bindSplitK, bindRowSums})
    if (Task task = matmuls.size() == 1 ? bind(matmuls[0], epilogue, binder) : nullptr) return task;
  return std::ranges::all_of(matmuls, [&](const Matmul& each) { return isSkinny(each, binder); })
             ? bindSkinnyGemms(group, binder)
             : bindBlockedGemms(group, binder);
}

}  // namespace lazuli::runtime
