#include "runtime/conv/filter_packing.h"

#include "runtime/conv/winograd.h"

namespace lazuli::runtime {

PackedLayout layoutOf(const Filter& filter, int tile, bool hasDirect) {
  const auto& [outputs, inputs, height, width, strides, offset] = filter;
  return {PackedLayout::Filter,
          {outputs, inputs, height, width, strides[0], strides[1], strides[2], strides[3], offset,
           tile, hasDirect}};
}

Packing filterPacking(const PackedLayout& layout, const Machine& machine) {
  const Ints& numbers = layout.numbers;
  const bool hasDirect = numbers.at(10);
  const Filter filter{numbers[0],
                      numbers[1],
                      numbers[2],
                      numbers[3],
                      {numbers[4], numbers[5], numbers[6], numbers[7]},
                      numbers[8]};
  // Neither form depends on the images.
  const Correlation sizes{{1, filter.inputs, filter.height, filter.width},
                          {1, filter.outputs, 1, 1},
                          filter,
                          {1, 1},
                          {0, 0},
                          {1, 1}};
  const DirectConvolution direct(machine, sizes);
  std::optional<WinogradConvolution> winograd;
  if (int tile = int(numbers[9])) winograd.emplace(machine, sizes, tile);
  const int64_t directFloats = hasDirect ? direct.filterFloats() : 0;
  return {layout, (directFloats + (winograd ? winograd->filterFloats() : 0)) * sizeof(float),
          asBytes([=](float* plain, float* packed) {
            if (hasDirect) direct.pack(plain, packed);
            if (winograd) winograd->pack(plain, packed + directFloats);
          }),
          asBytes([=](float* plain, float* packed) { direct.unpack(plain, packed); })};
}

}  // namespace lazuli::runtime
