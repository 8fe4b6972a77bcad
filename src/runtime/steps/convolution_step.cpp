// Chooses how a convolution runs. The first row that fits decides.
//
//   operands in bfloat16                                 General
//   a filter of 1x1, with no stride, padding or groups   Matmul
//   one or two dimensions, groups that fit in a vector   Grouped
//   wider groups, or three dimensions                    General
//   the gradient for the filter                          FilterGradient: Winograd, or else General
//   the gradient for the input, with a stride            General
//   any other                                            Planar: im2col, Winograd or direct
//
// General is `conv/general_convolution.h`. For groups and for three dimensions it is oneDNN, in a
// process that has it. For bfloat16 it is `bfloat16_steps.h`.

#include <algorithm>
#include <utility>

#include "runtime/conv/filter_packing.h"
#include "runtime/conv/general_convolution.h"
#include "runtime/conv/grouped_convolution.h"
#include "runtime/conv/winograd.h"
#include "runtime/platform/memory.h"
#include "runtime/steps/bfloat16_steps.h"
#include "runtime/steps/bind.h"
#include "runtime/steps/correlation_places.h"
#include "runtime/steps/library.h"

namespace lazuli::runtime {
namespace {

bool allAre(const Ints& values, int64_t wanted) {
  return std::ranges::count(values, wanted) == std::ssize(values);
}

bool isPointwise(const Convolution& conv) {
  return conv.groups == 1 && allAre(conv.strides, 1) && allAre(conv.padding, 0) &&
         numel({conv.filter.shape.begin() + 2, conv.filter.shape.end()}).same(1);
}

Matmul asMatmul(const Convolution& conv) {
  auto rowsOf = [](View images) {
    Size channels = std::exchange(images.shape[1], 1);
    return View{
        images.slot, images.dtype, {numel(images.shape), channels}, {channels, 1}, images.offset};
  };
  auto transposed = [](View view) {
    view.shape = {view.shape[1], view.shape[0]};
    view.strides = {view.strides[1], view.strides[0]};
    return view;
  };
  View input = rowsOf(conv.input), output = rowsOf(conv.output), filter = transposed(conv.filter);
  if (conv.direction == Convolution::Forward) return {input, filter, conv.bias, output};
  if (conv.direction == Convolution::GradInput) return {output, transposed(filter), {}, input};
  if (filter.strides[0].same(1)) return {transposed(output), input, {}, transposed(filter)};
  return {transposed(input), output, {}, filter};
}

Correlation correlationOf(const Convolution& conv, Binder& binder) {
  Correlation sizes = forwardSizes(conv, binder);
  return conv.direction == Convolution::GradInput ? sizes.forGradInput() : sizes;
}

/// The products that Winograd's method really does, so that its share of the limit is true.
void creditWinograd(StepCost& cost, int tile) {
  cost.detail += std::format(", Winograd {0}x{0}", tile);
  cost.operations = cost.operations / (9 * tile * tile) * (tile + 2) * (tile + 2);
}

/// In a chain, several threads may do so at once.
void noteDeclined(const Frame& frame) { ++std::atomic_ref(frame.statistics->winogradDeclined); }

Correlation::Operands withFilter(Correlation::Operands operands, float* filter) {
  operands.filter = filter;
  return operands;
}

Task bindIm2col(const Correlation& sizes, const CorrelationPlaces& places, Binder& binder) {
  Im2colConvolution method(binder.machine, sizes);
  binder.useThreads(method.threads());
  binder.needScratch(method.scratchBytes());
  return [=](const Frame& frame) { method.run(places.in(frame), frame.scratch); };
}

Task bindDirect(const Correlation& sizes, const View& filter, const CorrelationPlaces& places,
                Binder& binder) {
  // Beside many pixels, packing in every run costs next to nothing, and saves a second copy.
  constexpr int64_t kManyPixels = 256, kSmallFloats = 1 << 18;
  DirectConvolution method(binder.machine, sizes);
  binder.useThreads(method.threads(), method.busyShare());
  bool isKept = binder.mayPack(filter) &&
                (!binder.isBorrowed(filter) || sizes.output.pixels() < kManyPixels ||
                 method.filterFloats() < kSmallFloats);
  size_t packedBytes = method.filterFloats() * sizeof(float), staged = isKept ? 0 : packedBytes;
  binder.needScratch(staged + method.scratchBytes());
  if (isKept)
    binder.packings[filter.slot] = filterPacking(layoutOf(sizes.filter, 0, true), binder.machine);
  return [=](const Frame& frame) {
    Correlation::Operands operands = places.in(frame);
    auto* packed = isKept ? operands.filter : reinterpret_cast<float*>(frame.scratch);
    if (!isKept) method.pack(operands.filter, packed);
    method.run(withFilter(operands, packed), frame.scratch + staged);
  };
}

Task bindWinograd(const Correlation& sizes, int tile, const View& filter,
                  const CorrelationPlaces& places, Binder& binder) {
  creditWinograd(binder.cost, tile);
  WinogradConvolution winograd(binder.machine, sizes, tile);
  binder.useThreads(winograd.threads(), winograd.busyShare());
  DirectConvolution direct(binder.machine, sizes);
  // A kept filter holds the direct form too, which lets the plain one be shed. If that stays
  // anyway, the direct form is made when it is needed, which is seldom.
  bool isKept = binder.mayPack(filter), keepsDirect = isKept && !binder.isBorrowed(filter);
  int64_t directFloats = keepsDirect ? direct.filterFloats() : 0,
          stagedFloats =
              std::max(direct.filterFloats() - directFloats, isKept ? 0 : winograd.filterFloats());
  size_t staged = stagedFloats * sizeof(float);
  binder.needScratch(staged + std::max(direct.scratchBytes(), winograd.scratchBytes()));
  if (isKept)
    binder.packings[filter.slot] =
        filterPacking(layoutOf(sizes.filter, tile, keepsDirect), binder.machine);

  return [=](const Frame& frame) {
    Correlation::Operands operands = places.in(frame);
    auto* spare = reinterpret_cast<float*>(frame.scratch);
    if (!isKept) winograd.pack(operands.filter, spare);
    if (winograd.run(withFilter(operands, isKept ? operands.filter + directFloats : spare),
                     frame.scratch + staged))
      return;
    // This writes all of the result again before the epilogue, which overwrites no operand, reads
    // it.
    noteDeclined(frame);
    if (!keepsDirect) direct.pack(isKept ? places.borrowedFilter(frame) : operands.filter, spare);
    direct.run(withFilter(operands, keepsDirect ? operands.filter : spare), frame.scratch + staged);
  };
}

Task bindStreamingWinograd(const Correlation& sizes, int tile, const CorrelationPlaces& places,
                           Binder& binder) {
  creditWinograd(binder.cost, tile);
  binder.cost.detail += ", streaming";
  const StreamingWinograd winograd(binder.machine, sizes, tile);
  binder.useThreads(winograd.threads(), winograd.busyShare());
  const DirectConvolution direct(binder.machine, sizes);
  const size_t staged = direct.filterFloats() * sizeof(float);
  binder.needScratch(std::max(staged + direct.scratchBytes(), winograd.scratchBytes()));
  return [=](const Frame& frame) {
    const Correlation::Operands operands = places.in(frame);
    if (winograd.run(operands, frame.scratch)) return;
    noteDeclined(frame);
    auto* packed = reinterpret_cast<float*>(frame.scratch);
    direct.pack(operands.filter, packed);
    direct.run(withFilter(operands, packed), frame.scratch + staged);
  };
}

Task bindPlanar(const Convolution& conv, Binder& binder) {
  Correlation sizes = correlationOf(conv, binder);
  CorrelationPlaces places(CorrelationViews::of(conv), binder, sizes.output);
  bool isPrepared = binder.mayPack(conv.filter), isBorrowed = binder.isBorrowed(conv.filter);
  if ((isBorrowed || !isPrepared) && Im2colConvolution::suits(binder.machine, sizes))
    return bindIm2col(sizes, places, binder);
  auto [tile, streamsFilter] =
      conv.allowsWinograd ? chooseWinograd(binder.machine, sizes, isPrepared) : WinogradChoice();
  if (streamsFilter) return bindStreamingWinograd(sizes, tile, places, binder);
  // Beside a plain filter that stays, a form that is four times as large must not be huge.
  constexpr int64_t kMostWeightsForLargeTiles = 2 << 20;
  if (isBorrowed && binder.evaluate(numel(conv.filter.shape)) > kMostWeightsForLargeTiles)
    tile = std::min(tile, 2);
  return tile ? bindWinograd(sizes, tile, conv.filter, places, binder)
              : bindDirect(sizes, conv.filter, places, binder);
}

Task bindFilterGradient(const Convolution& conv, Binder& binder) {
  StepCost cost = binder.cost;
  Task direct = bindGeneralConvolution(conv, binder);
  Correlation sizes = correlationOf(conv, binder);
  int tile = conv.allowsWinograd
                 ? chooseWinograd(binder.machine, sizes, /*isFilterPrepared=*/false).tile
                 : 0;
  if (!tile) return direct;
  binder.cost = cost;
  creditWinograd(binder.cost, tile);
  WinogradFilterGradient winograd(binder.machine, sizes, tile);
  binder.useThreads(winograd.threads(), winograd.busyShare());
  binder.needScratch(winograd.scratchBytes());
  return [=, input = binder.address(conv.input), grad = binder.address(conv.output),
          filter = binder.address(conv.filter)](const Frame& frame) {
    if (winograd.run(elementsAt<float>(input, frame), elementsAt<float>(grad, frame),
                     elementsAt<float>(filter, frame), frame.scratch))
      return;
    noteDeclined(frame);
    direct(frame);
  };
}

Task bindGrouped(const Convolution& conv, Binder& binder) {
  Correlation sizes = forwardSizes(conv, binder);
  GroupedConvolution method(binder.machine, sizes, conv.direction);
  binder.useThreads(method.threads());
  bool isPrepared = binder.mayPack(conv.filter), isForward = conv.direction == Convolution::Forward;
  size_t packedBytes = method.filterFloats() * sizeof(float), staged = aligned(packedBytes);
  binder.needScratch(staged + method.scratchBytes());
  if (conv.direction == Convolution::GradFilter)
    return [=, input = binder.address(conv.input), output = binder.address(conv.output),
            filter = binder.address(conv.filter)](const Frame& frame) {
      method.findFilterGradient(elementsAt<float>(input, frame), elementsAt<float>(output, frame),
                                elementsAt<float>(filter, frame), frame.scratch);
    };
  Ints identity = layoutOf(sizes.filter, 0, false).numbers;
  identity.push_back(isForward);
  if (isPrepared)
    binder.packings[conv.filter.slot] = {
        {PackedLayout::GroupedFilter, identity},
        packedBytes,
        asBytes([=](float* plain, float* packed) { method.pack(plain, packed); }),
        asBytes([=](float* plain, float* packed) { method.unpack(plain, packed); })};
  const CorrelationPlaces places(CorrelationViews::of(conv), binder,
                                 isForward ? sizes.output : sizes.input);
  return [=](const Frame& frame) {
    const Correlation::Operands operands = places.in(frame);
    auto* packed = isPrepared ? operands.filter : reinterpret_cast<float*>(frame.scratch);
    if (!isPrepared) method.pack(operands.filter, packed);
    method.run(withFilter(operands, packed), frame.scratch + staged);
  };
}

Task bindGeneral(const Convolution& conv, Binder& binder) {
  if (conv.operandType() != DType::Float32) return bindBfloat16(conv, binder);
  return conv.groups == 1 && conv.strides.size() == 2 ? bindGeneralConvolution(conv, binder)
                                                      : bindLibraryConvolution(conv, binder);
}

StepCost costOf(const Convolution& conv, Binder& binder) {
  Shape input = toShape(binder.evaluate(conv.input.shape)),
        filter = toShape(binder.evaluate(conv.filter.shape));
  int64_t outputs = binder.evaluate(numel(conv.output.shape));
  return {std::format("{} by {}", input, filter),
          2 * outputs * (numel(filter) / filter[0]).example()};
}

}  // namespace

Convolution inTwoDimensions(Convolution conv) {
  if (conv.strides.size() != 1) return conv;
  for (View* view : {&conv.input, &conv.filter, &conv.output}) {
    view->strides.insert(view->strides.begin() + 2, view->strides[2] * view->shape[2]);
    view->shape.insert(view->shape.begin() + 2, 1);
  }
  conv.strides.insert(conv.strides.begin(), 1);
  conv.padding.insert(conv.padding.begin(), 0);
  conv.dilations.insert(conv.dilations.begin(), 1);
  return conv;
}

ConvolutionMethod chooseMethod(const Convolution& conv, InstructionSet isa) {
  using enum ConvolutionMethod;
  if (conv.operandType() != DType::Float32) return General;
  if (isPointwise(conv)) return Matmul;
  if (GroupedConvolution::suits(conv, isa)) return Grouped;
  if (conv.groups > 1 || conv.strides.size() != 2) return General;
  if (conv.direction == Convolution::GradFilter) return FilterGradient;
  return conv.direction == Convolution::GradInput && !allAre(conv.strides, 1) ? General : Planar;
}

Task bindStep(const Convolution& conv, Binder& binder) {
  if (conv.method == ConvolutionMethod::Matmul)
    return bindStep(MatmulGroup{{asMatmul(conv)}, conv.epilogue}, binder);
  binder.cost = costOf(conv, binder);
  switch (conv.method) {
    case ConvolutionMethod::Grouped: return bindGrouped(conv, binder);
    case ConvolutionMethod::Planar: return bindPlanar(conv, binder);
    case ConvolutionMethod::FilterGradient: return bindFilterGradient(conv, binder);
    default: return bindGeneral(conv, binder);
  }
}

}  // namespace lazuli::runtime
