#include <omp.h>

#include <array>
#include <utility>

#include "runtime/onednn.h"
#include "runtime/steps.h"

namespace lazuli::runtime {
namespace {

using namespace onednn;

/// The last two dimensions of a view, whose strides along an extent of 1 may be anything.
Layout matrixLayout(const View& view, std::span<const int64_t> symbols) {
  Ints shape = evaluate(view.shape, symbols), strides = evaluate(view.strides, symbols);
  int64_t rows = shape.end()[-2], columns = shape.back(), down = strides.end()[-2],
          across = strides.back();
  if (columns == 1 || across == 1) return strided({rows, columns}, {rows == 1 ? columns : down, 1});
  return strided({rows, columns}, {1, across});
}

dnnl::matmul::primitive_desc describe(const Layout& lhs, const Layout& rhs, bool hasBias,
                                      const Layout& result) {
  int64_t columns = result.get_dims()[1];
  return {engine(), lhs,         rhs, hasBias ? strided({1, columns}, {columns, 1}) : Layout(),
          result,   ownScratch()};
}

Invocation invocationOf(const dnnl::matmul::primitive_desc& descriptor) {
  return {descriptor, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_BIAS, DNNL_ARG_DST}};
}

/// The layout that oneDNN likes for these weights with a typical batch. It serves every batch, so
/// that one packed copy does.
Layout packedLayout(const Layout& plain) {
  constexpr int64_t kTypicalRows = 128;
  Ints shape = plain.get_dims();
  return describe(strided({kTypicalRows, shape[0]}, {shape[0], 1}), anyLayout(shape), false,
                  strided({kTypicalRows, shape[1]}, {shape[1], 1}))
      .weights_desc();
}

/// The byte offset of each matrix of a batch.
Ints matrixOffsets(const View& view, std::span<const int64_t> symbols) {
  Ints offsets{0};
  for (size_t dim = 0; dim + 2 < view.shape.size(); ++dim) {
    int64_t extent = view.shape[dim].evaluate(symbols),
            stride = view.strides[dim].evaluate(symbols);
    Ints longer;
    for (int64_t outer : offsets)
      for (int64_t i = 0; i < extent; ++i)
        longer.push_back(outer + i * stride * byteWidth(view.dtype));
    offsets = std::move(longer);
  }
  return offsets;
}

/// oneDNN fixes a primitive's number of threads when it is made.
struct OneThread {
  OneThread() { omp_set_num_threads(1); }
  ~OneThread() { omp_set_num_threads(threads); }
  int threads = omp_get_max_threads();
};

}  // namespace

bool isMatrixLayout(const View& view) {
  Size rows = view.shape.end()[-2], columns = view.shape.back();
  Size down = view.strides.end()[-2], across = view.strides.back();
  if (columns == 1 || across == 1) return rows == 1 || down >= columns;
  return (rows == 1 || down == 1) && across >= rows;
}

Step matmulStep(View lhs, View rhs, std::optional<View> bias, View result) {
  return [=](Binding& binding) -> Task {
    auto symbols = binding.symbols;
    Layout left = matrixLayout(lhs, symbols), right = matrixLayout(rhs, symbols),
           out = matrixLayout(result, symbols);
    if (Layout packed = binding.isPrepared(rhs) ? packedLayout(right) : right; packed != right)
      binding.packings[rhs.slot] = packing(std::exchange(right, packed), packed);
    std::array offsets{matrixOffsets(lhs, symbols), matrixOffsets(rhs, symbols),
                       matrixOffsets(result, symbols)};
    int64_t batch = std::ssize(offsets[0]);

    // Threads share out a batch if it is long enough, and otherwise each product.
    std::vector<Invocation> workers;
    {
      std::optional<OneThread> alone;
      if (batch > 1 && batch >= omp_get_max_threads()) alone.emplace();
      auto descriptor = describe(left, right, bias.has_value(), out);
      for (int i = 0; i < (alone ? alone->threads : 1); ++i)
        workers.push_back(invocationOf(descriptor));
    }
    size_t scratch = workers[0].scratchBytes();
    binding.needScratch(scratch * workers.size());

    return [=, a = binding.address(lhs), b = binding.address(rhs), c = binding.address(result),
            added = binding.address(bias.value_or(result))](const Frame& frame) {
      auto multiply = [&](int worker, int64_t i) {
        workers[worker]({a.in(frame) + offsets[0][i], b.in(frame) + offsets[1][i], added.in(frame),
                         c.in(frame) + offsets[2][i], frame.scratch + worker * scratch});
      };
      if (workers.size() == 1) {
        for (int64_t i = 0; i < batch; ++i) multiply(0, i);
        return;
      }
#pragma omp parallel for num_threads(workers.size()) schedule(static)
      for (int64_t i = 0; i < batch; ++i) multiply(omp_get_thread_num(), i);
    };
  };
}

}  // namespace lazuli::runtime
