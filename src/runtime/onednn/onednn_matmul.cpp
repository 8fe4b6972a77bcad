#include <utility>

#include "runtime/gemm/matrix_batch.h"
#include "runtime/onednn/onednn.h"
#include "runtime/steps/library.h"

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
Layout packedLayout(int threads, const MatrixBatch& right, DType dtype) {
  constexpr int64_t kTypicalRows = 128;
  FixedTeam team(threads);
  return dnnl::matmul::primitive_desc(engine(), rowMajor(kTypicalRows, right.rows, dtype),
                                      anyLayout({right.rows, right.columns}, dtype),
                                      rowMajor(kTypicalRows, right.columns, DType::Float32))
      .weights_desc();
}

}  // namespace

Task bindLibraryMatmul(const Matmul& matmul, Binder& binder) {
  const Machine& machine = binder.machine;
  const int threads = binder.useThreads(machine.threads);
  MatrixBatch left(matmul.lhs, binder), right(matmul.rhs, binder), result(matmul.result, binder);
  binder.cost = costOf(left, right, result);
  DType dtype = matmul.lhs.dtype;
  Layout weights = matrixLayout(right, dtype);
  bool isKept = binder.mayPack(matmul.rhs) && !binder.isBorrowed(matmul.rhs);
  if (Layout packed = isKept ? packedLayout(threads, right, dtype) : weights; packed != weights)
    binder.packings[matmul.rhs.slot] = packing(threads, std::exchange(weights, packed), packed);

  // Threads share out a batch if it is long enough, and otherwise each product.
  const int64_t batch = result.size();
  const int workers = batch >= threads ? threads : 1;
  FixedTeam team(threads / workers);
  dnnl::matmul::primitive_desc descriptor(
      engine(), matrixLayout(left, dtype), weights,
      matmul.bias ? rowMajor(1, result.columns, DType::Float32) : Layout(),
      matrixLayout(result, DType::Float32), ownScratch());
  Invocation multiply(threads / workers, descriptor,
                      {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST});
  size_t scratch = multiply.scratchBytes();
  binder.needScratch(scratch * workers);
  return [=, bias = binder.address(matmul.bias)](const Frame& frame) {
    parallelFor(machine, workers, batch, [&](int thread, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i)
        multiply({left.at(i, frame), right.at(i, frame), bias ? bias->in(frame) : nullptr,
                  result.at(i, frame), frame.scratch + thread * scratch});
    });
  };
}

}  // namespace lazuli::runtime
