#include <omp.h>

#include <utility>

#include "runtime/batch.h"
#include "runtime/onednn.h"
#include "runtime/steps.h"
#include "runtime/typed_step.h"

namespace lazuli::runtime {
namespace {

using namespace onednn;

Layout matrixLayout(const MatrixBatch& matrices, DType dtype) {
  return strided({matrices.rows, matrices.columns}, dtype, {matrices.down, matrices.across});
}

Layout rowMajor(int64_t rows, int64_t columns, DType dtype) {
  return strided({rows, columns}, dtype, {columns, 1});
}

/// The layout that oneDNN likes for these weights with a typical batch. It serves every batch, so
/// that one packed copy does.
Layout packedLayout(const MatrixBatch& right, DType dtype) {
  constexpr int64_t kTypicalRows = 128;
  SureTeam team;
  return dnnl::matmul::primitive_desc(engine(), rowMajor(kTypicalRows, right.rows, dtype),
                                      anyLayout({right.rows, right.columns}, dtype),
                                      rowMajor(kTypicalRows, right.columns, DType::Float32))
      .weights_desc();
}

}  // namespace

Step libraryMatmulStep(Matmul matmul) {
  return [matmul = std::move(matmul)](Binding& binding) -> Task {
    MatrixBatch left(matmul.lhs, binding), right(matmul.rhs, binding),
        result(matmul.result, binding);
    binding.cost = costOf(left, right, result);
    DType dtype = matmul.lhs.dtype;
    Layout weights = matrixLayout(right, dtype);
    bool isKept = binding.isPrepared(matmul.rhs) && !binding.isBorrowed(matmul.rhs);
    if (Layout packed = isKept ? packedLayout(right, dtype) : weights; packed != weights)
      binding.packings[matmul.rhs.slot] = packing(std::exchange(weights, packed), packed);
    int64_t batch = result.size();

    // Threads share out a batch if it is long enough, and otherwise each product.
    std::vector<Invocation> workers;
    {
      int threads = omp_get_max_threads();
      bool sharesBatch = batch > 1 && batch >= threads;
      SureTeam team(sharesBatch ? 1 : threads);
      dnnl::matmul::primitive_desc descriptor(
          engine(), matrixLayout(left, dtype), weights,
          matmul.bias ? rowMajor(1, result.columns, DType::Float32) : Layout(),
          matrixLayout(result, DType::Float32), ownScratch());
      for (int i = 0; i < (sharesBatch ? threads : 1); ++i)
        workers.push_back(
            {descriptor, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}});
    }
    size_t scratch = workers[0].scratchBytes();
    binding.needScratch(scratch * workers.size());

    return [=, bias = binding.address(matmul.bias)](const Frame& frame) {
      shareOut(int(workers.size()), batch, [&](int thread, int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i)
          workers[thread]({left.at(i, frame), right.at(i, frame), bias ? bias->in(frame) : nullptr,
                           result.at(i, frame), frame.scratch + thread * scratch});
      });
    };
  };
}

}  // namespace lazuli::runtime
