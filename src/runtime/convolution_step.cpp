// Chooses how a convolution runs: as a matmul, by Winograd's method, directly, unfolded, group by
// group, or on oneDNN.

#include <algorithm>
#include <utility>

#include "runtime/grouped_convolution.h"
#include "runtime/memory.h"
#include "runtime/winograd.h"

namespace lazuli::runtime {
namespace {

bool allAre(const Ints& values, int64_t wanted) {
  return std::ranges::count(values, wanted) == std::ssize(values);
}

bool isPointwise(const Convolution& conv) {
  return conv.groups == 1 && allAre(conv.strides, 1) && allAre(conv.padding, 0) &&
         numel({conv.filter.shape.begin() + 2, conv.filter.shape.end()}).same(1);
}

bool isPlanar(const Convolution& conv) { return conv.groups == 1 && conv.strides.size() == 2; }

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

Correlation forwardSizes(const Convolution& conv, std::span<const int64_t> symbols) {
  auto imagesOf = [&](const View& view) {
    Ints shape = evaluate(view.shape, symbols);
    return Images{shape[0], shape[1], shape[2], shape[3]};
  };
  Ints shape = evaluate(conv.filter.shape, symbols),
       strides = evaluate(conv.filter.strides, symbols);
  return {
      imagesOf(conv.input),
      imagesOf(conv.output),
      {shape[0], shape[1], shape[2], shape[3], {strides[0], strides[1], strides[2], strides[3]}},
      {conv.strides[0], conv.strides[1]},
      {conv.padding[0], conv.padding[1]},
      {conv.dilations[0], conv.dilations[1]}};
}

Correlation correlationOf(const Convolution& conv, std::span<const int64_t> symbols) {
  Correlation sizes = forwardSizes(conv, symbols);
  if (conv.direction != Convolution::GradInput) return sizes;
  std::swap(sizes.input, sizes.output);
  std::swap(sizes.filter.inputs, sizes.filter.outputs);
  std::swap(sizes.filter.strides[0], sizes.filter.strides[1]);
  for (int dim : {0, 1}) {
    int64_t last = (dim ? sizes.filter.width : sizes.filter.height) - 1;
    sizes.filter.offset += last * sizes.filter.strides[2 + dim];
    sizes.filter.strides[2 + dim] *= -1;
    sizes.padding[dim] = last * sizes.dilations[dim] - sizes.padding[dim];
  }
  return sizes;
}

/// The products that Winograd's method really does, so that its share of the limit is true.
void creditWinograd(Cost& cost, int tile) {
  cost.detail += std::format(", Winograd {0}x{0}", tile);
  cost.operations = cost.operations / (9 * tile * tile) * (tile + 2) * (tile + 2);
}

Hash layoutOf(const Filter& filter) {
  Hash layout = Hash().add("filter");
  for (int64_t number : {filter.outputs, filter.inputs, filter.height, filter.width})
    layout.add(number);
  for (int64_t stride : filter.strides) layout.add(stride);
  return layout;
}

/// Finds the operands of a convolution, or of its gradient for the input, in a run.
class CorrelationPlaces {
 public:
  CorrelationPlaces(const Convolution& conv, const std::optional<Epilogue>& epilogue,
                    const Binding& binding, const Correlation& sizes)
      : input_(binding.address(conv.direction == Convolution::Forward ? conv.input : conv.output)),
        output_(binding.address(conv.direction == Convolution::Forward ? conv.output : conv.input)),
        filter_(binding.address(conv.filter)),
        bias_(binding.address(conv.bias)),
        finish_(epilogue, binding, sizes.output.pixels()) {}

  Correlation::Operands enter(const Frame& frame) {
    finish_.enter(frame);
    return {elementsAt<float>(input_, frame), elementsAt<float>(filter_, frame),
            elementsAt<float>(output_, frame), bias_ ? elementsAt<float>(*bias_, frame) : nullptr,
            finish_};
  }
  float* borrowedFilter(const Frame& frame) const {
    return reinterpret_cast<float*>(filter_.plainIn(frame));
  }

 private:
  Binding::Address input_, output_, filter_;
  std::optional<Binding::Address> bias_;
  BoundEpilogue finish_;
};

Correlation::Operands withFilter(Correlation::Operands operands, float* filter) {
  operands.filter = filter;
  return operands;
}

Task bindUnfolded(const Correlation& sizes, CorrelationPlaces places, Binding& binding) {
  UnfoldedConvolution method(sizes);
  binding.needScratch(method.scratchBytes());
  return [=](const Frame& frame) mutable { method.run(places.enter(frame), frame.scratch); };
}

Task bindDirect(const Correlation& sizes, const View& filter, CorrelationPlaces places,
                Binding& binding) {
  // Beside many pixels, packing in every run costs next to nothing, and saves a second copy.
  constexpr int64_t kManyPixels = 256, kSmallFloats = 1 << 18;
  DirectConvolution method(sizes);
  bool isKept = binding.isPrepared(filter) &&
                (!binding.isBorrowed(filter) || sizes.output.pixels() < kManyPixels ||
                 method.filterFloats() < kSmallFloats);
  size_t packedBytes = method.filterFloats() * sizeof(float), staged = isKept ? 0 : packedBytes;
  binding.needScratch(staged + method.scratchBytes());
  if (isKept)
    binding.packings[filter.slot] = {
        layoutOf(sizes.filter), packedBytes,
        asBytes([=](float* plain, float* packed) { method.pack(plain, packed); }),
        asBytes([=](float* plain, float* packed) { method.unpack(plain, packed); })};
  return [=](const Frame& frame) mutable {
    Correlation::Operands operands = places.enter(frame);
    auto* packed = isKept ? operands.filter : reinterpret_cast<float*>(frame.scratch);
    if (!isKept) method.pack(operands.filter, packed);
    method.run(withFilter(operands, packed), frame.scratch + staged);
  };
}

Task bindWinograd(const Correlation& sizes, int tile, const View& filter, CorrelationPlaces places,
                  Binding& binding) {
  creditWinograd(binding.cost, tile);
  WinogradConvolution winograd(sizes, tile);
  DirectConvolution direct(sizes);
  // A kept filter holds the direct form too, which lets the plain one be shed. If that stays
  // anyway, the direct form is made when it is needed, which is seldom.
  bool isKept = binding.isPrepared(filter), keepsDirect = isKept && !binding.isBorrowed(filter);
  int64_t directFloats = keepsDirect ? direct.filterFloats() : 0,
          stagedFloats =
              std::max(direct.filterFloats() - directFloats, isKept ? 0 : winograd.filterFloats());
  size_t staged = stagedFloats * sizeof(float);
  binding.needScratch(staged + std::max(direct.scratchBytes(), winograd.scratchBytes()));
  if (isKept)
    binding.packings[filter.slot] = {
        layoutOf(sizes.filter).add(tile).add(keepsDirect),
        (directFloats + winograd.filterFloats()) * sizeof(float),
        asBytes([=](float* plain, float* packed) {
          if (keepsDirect) direct.pack(plain, packed);
          winograd.pack(plain, packed + directFloats);
        }),
        asBytes([=](float* plain, float* packed) { direct.unpack(plain, packed); })};

  return [=](const Frame& frame) mutable {
    Correlation::Operands operands = places.enter(frame);
    auto* spare = reinterpret_cast<float*>(frame.scratch);
    if (!isKept) winograd.pack(operands.filter, spare);
    if (winograd.run(withFilter(operands, isKept ? operands.filter + directFloats : spare),
                     frame.scratch + staged))
      return;
    // This writes all of the result again before the epilogue, which overwrites no operand, reads
    // it.
    ++frame.statistics->winogradDeclined;
    if (!keepsDirect) direct.pack(isKept ? places.borrowedFilter(frame) : operands.filter, spare);
    direct.run(withFilter(operands, keepsDirect ? operands.filter : spare), frame.scratch + staged);
  };
}

Task bindCorrelation(const Convolution& conv, const std::optional<Epilogue>& epilogue,
                     Binding& binding) {
  Correlation sizes = correlationOf(conv, binding.symbols);
  CorrelationPlaces places(conv, epilogue, binding, sizes);
  bool isPrepared = binding.isPrepared(conv.filter), isBorrowed = binding.isBorrowed(conv.filter);
  if ((isBorrowed || !isPrepared) && UnfoldedConvolution::suits(sizes))
    return bindUnfolded(sizes, places, binding);
  int tile = chooseWinogradTile(sizes, isPrepared);
  // Beside a plain filter that stays, a form that is four times as large must not be huge.
  constexpr int64_t kMostWeightsForLargeTiles = 2 << 20;
  if (isBorrowed && numel(conv.filter.shape).evaluate(binding.symbols) > kMostWeightsForLargeTiles)
    tile = std::min(tile, 2);
  return tile ? bindWinograd(sizes, tile, conv.filter, places, binding)
              : bindDirect(sizes, conv.filter, places, binding);
}

Task bindFilterGradient(const Convolution& conv, Binding& binding) {
  Task direct = libraryConvolutionStep(conv)(binding);
  Correlation sizes = correlationOf(conv, binding.symbols);
  int tile = chooseWinogradTile(sizes, /*isFilterPrepared=*/false);
  if (!tile) return direct;
  binding.cost = costOf(conv, binding);
  creditWinograd(binding.cost, tile);
  WinogradFilterGradient winograd(sizes, tile);
  binding.needScratch(winograd.scratchBytes());
  return [=, input = binding.address(conv.input), grad = binding.address(conv.output),
          filter = binding.address(conv.filter)](const Frame& frame) {
    if (winograd.run(elementsAt<float>(input, frame), elementsAt<float>(grad, frame),
                     elementsAt<float>(filter, frame), frame.scratch))
      return;
    ++frame.statistics->winogradDeclined;
    direct(frame);
  };
}

Task bindGrouped(const Convolution& conv, const std::optional<Epilogue>& epilogue,
                 Binding& binding) {
  binding.cost = costOf(conv, binding);
  Correlation sizes = forwardSizes(conv, binding.symbols);
  GroupedConvolution method(sizes, conv.direction);
  bool isPrepared = binding.isPrepared(conv.filter),
       isForward = conv.direction == Convolution::Forward;
  size_t packedBytes = method.filterFloats() * sizeof(float), staged = aligned(packedBytes);
  binding.needScratch(staged + method.scratchBytes());
  auto input = binding.address(conv.input), output = binding.address(conv.output),
       filter = binding.address(conv.filter);
  if (conv.direction == Convolution::GradFilter)
    return [=](const Frame& frame) {
      method.findFilterGradient(elementsAt<float>(input, frame), elementsAt<float>(output, frame),
                                elementsAt<float>(filter, frame), frame.scratch);
    };
  if (isPrepared)
    binding.packings[conv.filter.slot] = {
        layoutOf(sizes.filter).add("grouped").add(isForward), packedBytes,
        asBytes([=](float* plain, float* packed) { method.pack(plain, packed); }),
        asBytes([=](float* plain, float* packed) { method.unpack(plain, packed); })};
  if (!isForward) std::swap(input, output);
  return [=, bias = binding.address(conv.bias),
          finish =
              BoundEpilogue(epilogue, binding, (isForward ? sizes.output : sizes.input).pixels())](
             const Frame& frame) mutable {
    finish.enter(frame);
    float *weights = elementsAt<float>(filter, frame),
          *packed = isPrepared ? weights : reinterpret_cast<float*>(frame.scratch);
    if (!isPrepared) method.pack(weights, packed);
    method.run({elementsAt<float>(input, frame), packed, elementsAt<float>(output, frame),
                bias ? elementsAt<float>(*bias, frame) : nullptr, finish},
               frame.scratch + staged);
  };
}

}  // namespace

Cost costOf(const Convolution& conv, const Binding& binding) {
  Shape input = toShape(evaluate(conv.input.shape, binding.symbols)),
        filter = toShape(evaluate(conv.filter.shape, binding.symbols));
  int64_t outputs = numel(conv.output.shape).evaluate(binding.symbols);
  return {std::format("{} by {}", input, filter),
          2 * outputs * (numel(filter) / filter[0]).example()};
}

bool takesEpilogue(const Convolution& conv) {
  if (GroupedConvolution::suits(conv)) return conv.direction != Convolution::GradFilter;
  return (isPlanar(conv) || isPointwise(conv)) && conv.operandType() == DType::Float32 &&
         (conv.direction == Convolution::Forward ||
          (conv.direction == Convolution::GradInput && allAre(conv.strides, 1)));
}

Step convolutionStep(Convolution conv, std::optional<Epilogue> epilogue) {
  bool isFloat32 = conv.operandType() == DType::Float32;
  if (isFloat32 && isPointwise(conv)) return matmulStep({asMatmul(conv)}, std::move(epilogue));
  if (GroupedConvolution::suits(conv))
    return [=](Binding& binding) { return bindGrouped(conv, epilogue, binding); };
  if (isFloat32 && isPlanar(conv) && conv.direction == Convolution::GradFilter)
    return [=](Binding& binding) { return bindFilterGradient(conv, binding); };
  if (!takesEpilogue(conv)) return libraryConvolutionStep(std::move(conv));
  return [=](Binding& binding) {
    binding.cost = costOf(conv, binding);
    return bindCorrelation(conv, epilogue, binding);
  };
}

}  // namespace lazuli::runtime
