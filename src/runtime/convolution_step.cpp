// Chooses how a convolution runs: as a matmul, by Winograd's method, directly, group by group,
// or on oneDNN.

#include <algorithm>
#include <cstring>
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

Task bindCorrelation(const Convolution& conv, const std::optional<Epilogue>& epilogue,
                     Binding& binding) {
  Correlation sizes = correlationOf(conv, binding.symbols);
  bool isPrepared = binding.isPrepared(conv.filter),
       isForward = conv.direction == Convolution::Forward;
  int tile = chooseWinogradTile(sizes, isPrepared);
  // Beside a plain filter that stays, a form that is four times as large must not be huge.
  constexpr int64_t kMostWeightsForLargeTiles = 2 << 20;
  bool isBorrowed = binding.borrowed.contains(conv.filter.slot);
  if (isBorrowed && numel(conv.filter.shape).evaluate(binding.symbols) > kMostWeightsForLargeTiles)
    tile = std::min(tile, 2);
  if (isBorrowed && !tile && !earnsCopy(conv.filter, sizes.output.pixels(), binding))
    isPrepared = false;
  DirectConvolution direct(sizes);
  std::optional<WinogradConvolution> winograd;
  if (tile) {
    winograd.emplace(sizes, tile);
    creditWinograd(binding.cost, tile);
  }

  // A prepared filter holds both forms. The direct one also lets the plain one be shed. If that
  // stays anyway, its address takes the place of the direct form, which is seldom needed.
  bool keepsDirect = isPrepared && !(isBorrowed && tile);
  int64_t directFloats = keepsDirect ? direct.filterFloats() : kAlignment / sizeof(float),
          winogradFloats = tile ? winograd->filterFloats() : 0;
  size_t staged = keepsDirect ? 0
                              : std::max(direct.filterFloats(), isPrepared ? 0 : winogradFloats) *
                                    sizeof(float);
  binding.needScratch(staged +
                      std::max(direct.scratchBytes(), tile ? winograd->scratchBytes() : 0));
  if (isPrepared) {
    binding.packings[conv.filter.slot] = {
        layoutOf(sizes.filter).add(tile).add(keepsDirect),
        (directFloats + winogradFloats) * sizeof(float), asBytes([=](float* plain, float* packed) {
          if (keepsDirect)
            direct.pack(plain, packed);
          else
            std::memcpy(packed, static_cast<const void*>(&plain), sizeof(plain));
          if (winograd) winograd->pack(plain, packed + directFloats);
        }),
        asBytes([=](float* plain, float* packed) { direct.unpack(plain, packed); })};
  }

  return [=, input = binding.address(isForward ? conv.input : conv.output),
          output = binding.address(isForward ? conv.output : conv.input),
          filter = binding.address(conv.filter), bias = binding.address(conv.bias),
          finish =
              BoundEpilogue(epilogue, binding, sizes.output.pixels())](const Frame& frame) mutable {
    finish.enter(frame);
    auto *weights = elementsAt<float>(filter, frame),
         *spare = reinterpret_cast<float*>(frame.scratch);
    float* plain = weights;
    if (isPrepared && !keepsDirect) std::memcpy(static_cast<void*>(&plain), weights, sizeof(plain));
    auto attempt = [&](const auto& method, float* packed) {
      if (!packed) method.pack(plain, packed = spare);
      return method.run({elementsAt<float>(input, frame), packed, elementsAt<float>(output, frame),
                         bias ? elementsAt<float>(*bias, frame) : nullptr, finish},
                        frame.scratch + staged);
    };
    if (!winograd || !attempt(*winograd, isPrepared ? weights + directFloats : nullptr))
      attempt(direct, keepsDirect ? weights : nullptr);
  };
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
    if (!winograd.run(elementsAt<float>(input, frame), elementsAt<float>(grad, frame),
                      elementsAt<float>(filter, frame), frame.scratch))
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
