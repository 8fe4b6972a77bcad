// The processor multiplies bfloat16 in pairs along the sum, and a pair is as wide as a float. So a
// convolution of 2n channels runs as a direct one of n, with another instruction in its tiles. A
// matmul is such a convolution, with one tap. That needs a weight that is kept packed. oneDNN has
// all other cases, and any processor with a unit for matrices.

#include "runtime/steps/bfloat16_steps.h"

#include "runtime/gemm/matrix_batch.h"
#include "runtime/platform/half.h"
#include "runtime/platform/memory.h"
#include "runtime/steps/bind.h"
#include "runtime/steps/correlation_places.h"
#include "runtime/steps/library.h"

namespace lazuli::runtime {
namespace {

/// Calls `visit` with each weight's place in `filter`, and in one whose inputs are innermost.
void forEachWeight(const Machine& machine, const PlainFilter& filter, const auto& visit) {
  const int64_t inputs = filter.inputs, taps = filter.taps();
  parallelFor(machine, threadsFor(machine, filter.outputs, filter.outputs * inputs * taps),
              filter.outputs, [&](int, int64_t begin, int64_t end) {
                for (int64_t row = begin * taps; row < end * taps; ++row) {
                  const int64_t first =
                      row / taps * filter.outputStride + filter.tapOffsets[row % taps];
                  for (int64_t input = 0; input < inputs; ++input)
                    visit(first + input * filter.inputStride, row * inputs + input);
                }
              });
}

/// The same convolution, with a float for each pair of input channels.
Correlation inPairs(Correlation sizes) {
  Filter& filter = sizes.filter;
  filter.inputs = sizes.input.channels /= 2;
  filter.strides = {filter.taps() * filter.inputs, 1, filter.width * filter.inputs, filter.inputs};
  return sizes;
}

Packing pairPacking(const Machine& machine, const Filter& filter, const DirectConvolution& method) {
  const PlainFilter plain = filter.plain();
  const int64_t weights = plain.outputs * plain.inputs * plain.taps();
  const bool isInPairs = plain.taps() == 1 && plain.inputStride == 1;
  Ints identity = plain.tapOffsets;
  identity.insert(identity.end(),
                  {plain.outputs, plain.inputs, plain.outputStride, plain.inputStride});
  auto pack = [=](float* given, float* packed) {
    if (isInPairs) return method.pack(given, packed);
    const Block pairs(weights * sizeof(BFloat16));
    forEachWeight(
        machine, plain,
        [from = reinterpret_cast<BFloat16*>(given), to = reinterpret_cast<BFloat16*>(pairs.data())](
            int64_t at, int64_t paired) { to[paired] = from[at]; });
    method.pack(reinterpret_cast<float*>(pairs.data()), packed);
  };
  auto unpack = [=](float* given, float* packed) {
    if (isInPairs) return method.unpack(given, packed);
    const Block pairs(weights * sizeof(BFloat16));
    method.unpack(reinterpret_cast<float*>(pairs.data()), packed);
    forEachWeight(
        machine, plain,
        [to = reinterpret_cast<BFloat16*>(given), from = reinterpret_cast<BFloat16*>(pairs.data())](
            int64_t at, int64_t paired) { to[at] = from[paired]; });
  };
  return {{PackedLayout::PairedFilter, identity},
          method.filterFloats() * sizeof(float),
          asBytes(pack),
          asBytes(unpack)};
}

/// The library knows no epilogue, which then follows it.
Task withEpilogueAfter(Task product, const std::optional<Epilogue>& epilogue, Binder& binder) {
  if (!epilogue) return product;
  return inTurn({std::move(product), bindStep(epilogue->launch, binder)});
}

/// Null unless the pairs are whole.
Task bindPaired(const Correlation& sizes, const CorrelationViews& views, Binder& binder) {
  const Address input = binder.address(views.input);
  if (binder.machine.hasMatrixUnit || !binder.mayPack(views.filter) || sizes.filter.inputs % 2 ||
      input.bytes % int64_t(sizeof(float)))
    return {};
  const DirectConvolution method(binder.machine, inPairs(sizes), /*isPaired=*/true);
  binder.useThreads(method.threads(), method.busyShare());
  binder.needScratch(method.scratchBytes());
  binder.packings[views.filter.slot] = pairPacking(binder.machine, sizes.filter, method);
  binder.cost.detail += ", in pairs";
  return [=, places = CorrelationPlaces(views, binder, sizes.output)](const Frame& frame) {
    method.run(places.in(frame), frame.scratch);
  };
}

}  // namespace

Task bindBfloat16(const Matmul& matmul, const std::optional<Epilogue>& epilogue, Binder& binder) {
  const MatrixBatch left(matmul.lhs, binder), right(matmul.rhs, binder),
      result(matmul.result, binder);
  binder.cost = costOf(left, right, result);
  if (result.size() == 1 && left.across == 1 && left.down == left.columns &&
      result.down == result.columns && !binder.isBorrowed(matmul.rhs))
    if (Task task =
            bindPaired({{1, left.columns, 1, left.rows},
                        {1, right.columns, 1, left.rows},
                        {right.columns, right.rows, 1, 1, {right.across, right.down, 0, 0}},
                        {1, 1},
                        {0, 0},
                        {1, 1}},
                       {matmul.lhs, matmul.rhs, matmul.result, matmul.bias, epilogue}, binder))
      return task;
  return withEpilogueAfter(bindLibraryMatmul(matmul, binder), epilogue, binder);
}

Task bindBfloat16(const Convolution& conv, Binder& binder) {
  if (conv.direction == Convolution::Forward && conv.groups == 1 && conv.strides.size() == 2)
    if (Task task = bindPaired(forwardSizes(conv, binder), CorrelationViews::of(conv), binder))
      return task;
  return withEpilogueAfter(bindLibraryConvolution(conv, binder), conv.epilogue, binder);
}

}  // namespace lazuli::runtime
