#include "runtime/quantized/packed_weights.h"

#include <cstring>
#include <numeric>

#include "runtime/quantized/outliers.h"

namespace lazuli::runtime {
namespace {

/// A tensor as it lies, with a column for each index of its first dimension.
struct PlainColumns {
  PlainColumns(const PackedLayout& layout, const Machine& machine) : machine(machine) {
    const auto middle = layout.numbers.end() - std::ssize(layout.numbers) / 2;
    shape.assign(layout.numbers.begin() + 1, middle);
    strides.assign(middle, layout.numbers.end());
  }

  int64_t columns() const { return shape[0]; }
  int64_t depth() const { return numel(toShape(shape)).example() / columns(); }
  int64_t panels() const { return divideCeil(columns(), kPanelColumns); }

  Ints termOffsets() const {
    Ints offsets{0}, order = channelsLastOrder(shape.size());
    for (int64_t dim : std::span(order).subspan(1))
      for (int64_t outer : std::exchange(offsets, {}))
        for (int64_t i = 0; i < shape[dim]; ++i) offsets.push_back(outer + i * strides[dim]);
    return offsets;
  }

  /// Calls `visit(panel, lane, offset)` for each column, on several threads.
  void forEachColumn(const auto& visit) const {
    parallelFor(machine, threadsFor(machine, panels(), columns() * depth()), panels(),
                [&](int, int64_t begin, int64_t end) {
                  end = std::min(end * kPanelColumns, columns());
                  for (int64_t column = begin * kPanelColumns; column < end; ++column)
                    visit(column / kPanelColumns, column % kPanelColumns, column * strides[0]);
                });
  }

  Machine machine;
  Ints shape, strides;
};

template <typename T>
T* after(std::byte* header) {
  return reinterpret_cast<T*>(header + sizeof(PackedHeader));
}

int bitsFor(const PlainColumns& plain, const std::byte* data) {
  constexpr size_t kRun = 4096;
  std::span values(reinterpret_cast<const uint8_t*>(data), plain.columns() * plain.depth());
  for (size_t start = 0; start < values.size(); start += kRun) {
    uint8_t seen = 0;
    for (uint8_t value : values.subspan(start, std::min(kRun, values.size() - start)))
      seen |= uint8_t(value + 8);
    if (seen > 15) return 8;
  }
  return 4;
}

template <int Bits>
void packTerms(const PlainColumns& plain, const int8_t* values, uint32_t* words) {
  constexpr int kTerms = 32 / Bits;
  const Ints offsets = plain.termOffsets();
  const int64_t depth = std::ssize(offsets), rows = paddedDepth(depth) / kTerms;
  std::fill_n(words + (plain.panels() - 1) * rows * kPanelColumns, rows * kPanelColumns, 0);
  plain.forEachColumn([&](int64_t panel, int64_t lane, int64_t start) {
    for (int64_t row = 0; row < rows; ++row) {
      uint32_t word = 0;
#pragma GCC unroll 8
      for (int i = 0; i < kTerms; ++i)
        if (int64_t term = row * kTerms + i; term < depth)
          word |= (uint32_t(values[start + offsets[term]]) & ((1U << Bits) - 1))
                  << bitOffsetOf(i, Bits);
      words[(panel * rows + row) * kPanelColumns + lane] = word;
    }
  });
}

template <int Bits>
void unpackTerms(const PlainColumns& plain, int8_t* values, const uint32_t* words) {
  constexpr int kTerms = 32 / Bits;
  const Ints offsets = plain.termOffsets();
  const int64_t depth = std::ssize(offsets), rows = paddedDepth(depth) / kTerms;
  plain.forEachColumn([&](int64_t panel, int64_t lane, int64_t start) {
    for (int64_t term = 0; term < depth; ++term) {
      uint32_t word = words[(panel * rows + term / kTerms) * kPanelColumns + lane];
      word <<= 32 - Bits - bitOffsetOf(int(term % kTerms), Bits);
      values[start + offsets[term]] = int8_t(int32_t(word) >> (32 - Bits));
    }
  });
}

/// By panel, slice of the depth and column. Empty if they are too many to gain anything.
std::vector<std::vector<uint16_t>> listOutliers(const PlainColumns& plain, const std::byte* data) {
  constexpr int64_t kFewestTermsForEach = 12;
  const Ints offsets = plain.termOffsets();
  const int64_t depth = std::ssize(offsets), slices = outlierListsOf(depth);
  std::vector<std::vector<uint16_t>> lists(plain.panels() * slices * kPanelColumns);
  plain.forEachColumn([&](int64_t panel, int64_t lane, int64_t start) {
    for (int64_t first = 0; first < depth; first += kTermsAtOnce) {
      std::array<int8_t, kTermsAtOnce> terms{};
      for (int64_t i = 0; i < std::min(kTermsAtOnce, depth - first); ++i)
        terms[i] = int8_t(data[start + offsets[first + i]]);
      for (unsigned found = outliersAmong(terms); found; found &= found - 1)
        lists[(panel * slices + first / kDepthOfOutlierLists) * kPanelColumns + lane].push_back(
            placeOfOutlier(lane, first + std::countr_zero(found)));
    }
  });
  const int64_t count = std::transform_reduce(lists.begin(), lists.end(), int64_t(0), std::plus(),
                                              std::ranges::ssize);
  if (count > std::min<int64_t>(plain.columns() * depth / kFewestTermsForEach, UINT32_MAX))
    lists.clear();
  return lists;
}

size_t bytesOfWords(int64_t columns, int64_t depth, int bits) {
  return divideCeil(columns, kPanelColumns) * kPanelColumns * paddedDepth(depth) * bits / 8;
}

Packing weightPacking(const PackedLayout& layout, const PlainColumns& plain) {
  const bool withOutliers = layout.numbers[0];
  auto bytesAt = [=](int bits) {
    return sizeof(PackedHeader) + bytesOfWords(plain.columns(), plain.depth(), bits);
  };
  auto outliersOf = [=](const std::byte* data) {
    return withOutliers ? listOutliers(plain, data) : std::vector<std::vector<uint16_t>>();
  };
  return {layout, bytesAt(8),
          [=](std::byte* data, std::byte* packed) {
            const auto lists = outliersOf(data);
            const int bits =
                (new (packed) PackedHeader{bitsFor(plain, data), false, !lists.empty()})->bits;
            (bits == 4 ? packTerms<4> : packTerms<8>)(plain, reinterpret_cast<int8_t*>(data),
                                                      after<uint32_t>(packed));
            if (lists.empty()) return;
            auto* starts = reinterpret_cast<uint32_t*>(packed + bytesAt(bits));
            auto* terms = reinterpret_cast<uint16_t*>(starts + lists.size() + 1);
            for (*starts = 0; const std::vector<uint16_t>& list : lists) {
              std::ranges::copy(list, terms + *starts);
              starts[1] = starts[0] + uint32_t(list.size());
              ++starts;
            }
          },
          [=](std::byte* data, std::byte* packed) {
            int bits = reinterpret_cast<PackedHeader*>(packed)->bits;
            (bits == 4 ? unpackTerms<4> : unpackTerms<8>)(plain, reinterpret_cast<int8_t*>(data),
                                                          after<uint32_t>(packed));
          },
          [=](const std::byte* data) {
            size_t bytes = bytesAt(bitsFor(plain, data)) + sizeof(uint32_t);
            for (const std::vector<uint16_t>& list : outliersOf(data))
              bytes += sizeof(uint32_t) + list.size() * sizeof(uint16_t);
            return bytes;
          }};
}

/// Zero points are mostly all zero, and then take no room.
Packing tablePacking(const PackedLayout& layout, const PlainColumns& plain) {
  const bool mayBeEmpty = layout.kind == PackedLayout::ZeroPoints;
  const int64_t groups = plain.depth(), count = plain.columns() * groups,
                floats = plain.panels() * groups * kPanelColumns;
  auto isEmpty = [=](const std::byte* data) {
    return mayBeEmpty && std::all_of(data, data + count * sizeof(float),
                                     [](std::byte each) { return each == std::byte(0); });
  };
  auto forEachEntry = [=](std::byte* data, std::byte* packed, const auto& visit) {
    plain.forEachColumn([&](int64_t panel, int64_t lane, int64_t start) {
      for (int64_t group = 0; group < groups; ++group)
        visit(reinterpret_cast<float*>(data)[start + group * plain.strides[1]],
              after<float>(packed)[(panel * groups + group) * kPanelColumns + lane]);
    });
  };
  const size_t bytes = sizeof(PackedHeader) + floats * sizeof(float);
  return {layout, bytes,
          [=](std::byte* data, std::byte* packed) {
            auto* header = new (packed) PackedHeader{0, true};
            if (isEmpty(data)) return;
            *header = {32, std::ranges::all_of(std::span(reinterpret_cast<float*>(data), count),
                                               isSmallInteger)};
            std::fill_n(after<float>(packed), floats, 0);
            forEachEntry(data, packed, [](float from, float& to) { to = from; });
          },
          [=](std::byte* data, std::byte* packed) {
            if (reinterpret_cast<PackedHeader*>(packed)->bits == 0)
              std::memset(data, 0, count * sizeof(float));
            else
              forEachEntry(data, packed, [](float& to, float from) { to = from; });
          },
          [=](const std::byte* data) { return isEmpty(data) ? sizeof(PackedHeader) : bytes; }};
}

}  // namespace

Packing quantizedPacking(const PackedLayout& layout, const Machine& machine) {
  return (layout.kind == PackedLayout::Quantized ? weightPacking : tablePacking)(layout,
                                                                                 {layout, machine});
}

BoundWeights::BoundWeights(const QuantizedContraction& step, Binder& binder)
    : columns(binder.evaluate(step.weight.shape[0])),
      depth(binder.evaluate(numel(step.weight.shape)) / columns) {
  constexpr int64_t kShallowestToGain = 96;
  const bool withOutliers = binder.mayPack(step.weight) && !isFloat(step.input.dtype) &&
                            !step.weightScale && depth >= kShallowestToGain && !step.isDepthwise &&
                            binder.machine.isa != InstructionSet::Neon &&
                            binder.machine.byteDots == ByteDots::None;
  weight_ = bind(step.weight, {PackedLayout::Quantized, {withOutliers}}, binder);
  if (const auto& view = step.weightZero)
    zeros_ = bind(*view, {PackedLayout::ZeroPoints, {false}}, binder);
  if (const auto& view = step.weightScale) {
    scales_ = bind(*view, {PackedLayout::Scales, {false}}, binder);
    groups = binder.evaluate(view->shape[1]);
  }
}

BoundWeights::Operand BoundWeights::bind(const View& view, PackedLayout layout, Binder& binder) {
  for (const Shape& part : {view.shape, view.strides})
    std::ranges::copy(binder.evaluate(part), std::back_inserter(layout.numbers));
  Packing packing = quantizedPacking(layout, binder.machine);
  if (!binder.mayPack(view))
    return {binder.address(view), packing.pack,
            std::exchange(scratchBytes_, scratchBytes_ + aligned(packing.bytes))};
  binder.packings[view.slot] = std::move(packing);
  return {binder.address(view)};
}

const PackedHeader* BoundWeights::Operand::in(const Frame& frame) const {
  if (pack) pack(address.in(frame), frame.scratch + scratchOffset);
  return reinterpret_cast<PackedHeader*>(pack ? frame.scratch + scratchOffset : address.in(frame));
}

PackedWeights BoundWeights::in(const Frame& frame) const {
  const PackedHeader *weight = weight_.in(frame), *zeros = zeros_ ? zeros_->in(frame) : nullptr,
                     *scales = scales_ ? scales_->in(frame) : nullptr;
  auto entries = [](const PackedHeader* table) {
    return table && table->bits ? reinterpret_cast<const float*>(table + 1) : nullptr;
  };
  const auto* words = reinterpret_cast<const uint32_t*>(weight + 1);
  const size_t wordCount = bytesOfWords(columns, depth, weight->bits) / sizeof(uint32_t);
  const uint32_t* starts = words + wordCount;
  const int64_t lists = divideCeil(columns, kPanelColumns) * outlierListsOf(depth) * kPanelColumns;
  return {.words = words,
          .bits = weight->bits,
          .zeros = entries(zeros),
          .scales = entries(scales),
          .areZerosSmall = !zeros || zeros->areSmall,
          .depth = paddedDepth(depth),
          .groups = groups,
          .groupDepth = paddedDepth(depth) / groups,
          .outlierStarts = weight->listsOutliers ? starts : nullptr,
          .outlierPlaces = weight->listsOutliers
                               ? reinterpret_cast<const uint16_t*>(starts + lists + 1)
                               : nullptr};
}

}  // namespace lazuli::runtime
