#include <atomic>

#include "runtime/conv/winograd.h"
#include "runtime/conv/winograd_transforms.h"

namespace lazuli::runtime {
namespace {

void raiseTo(std::atomic<Magnitude>& shared, Magnitude least) {
  Magnitude seen = shared;
  while (seen < least && !shared.compare_exchange_weak(seen, least)) {
  }
}

}  // namespace

FilterTransform::FilterTransform(InstructionSet isa, const PlainFilter& filter, int tile,
                                 const float* plain)
    : isa_(isa), filter_(filter), tile_(tile), plain_(plain), greatest_(filter.outputs) {}

void FilterTransform::apply(FilterBlock& block, const Points& to) {
  block.read(plain_);
  withTile(isa_, tile_, [&, to]<int M, typename V>() {
    std::array<const float*, 9> taps;
    for (int tap = 0; tap < 9; ++tap) taps[tap] = block.tap(tap).data;
    const int64_t down = block.tap(0).down, rows = block.inputs().size();
    const Span outputs = block.outputs();
    std::array<Greatest<V>, kPanel / kLanes<V>> seen;
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t i = 0; i < outputs.size(); i += kLanes<V>) {
        Greatest<V> own = seen[i / kLanes<V>];
        bothWays<V, 3, M + 2, Transforms<M, V>::filter>(
            [&](size_t tap) { return own(load<V>(taps[tap] + row * down + i)); },
            to.writer(row, i));
        seen[i / kLanes<V>] = own;
      }
    for (int64_t i = 0; i < outputs.size(); ++i)
      raiseTo(greatest_[outputs.begin + i], seen[i / kLanes<V>].inLane(int(i % kLanes<V>)));
  });
}

/// Whole weights may be counting. A tap that is far weaker than another would take on its error.
bool FilterTransform::suitsOutput(int64_t output) const {
  const Magnitude greatest = greatest_[output];
  if (greatest == 0) return true;
  auto anyInTap = [&](int tap, const auto& holds) {
    const float* first = plain_ + output * filter_.outputStride + filter_.tapOffsets[tap];
    for (int64_t input = 0; input < filter_.inputs; ++input)
      if (holds(first[input * filter_.inputStride])) return true;
    return false;
  };
  bool hasFraction = false;
  for (int tap = 0; tap < 9; ++tap) {
    if (!anyInTap(tap, [&](float x) { return magnitudeOf(x) >= lowered(greatest, kWeakBits); }))
      return false;
    hasFraction = hasFraction || anyInTap(tap, [](float x) { return !isWhole(x); });
  }
  return hasFraction;
}

bool FilterTransform::suits() const {
  for (int64_t output = 0; output < filter_.outputs; ++output)
    if (!suitsOutput(output)) return false;
  return true;
}

}  // namespace lazuli::runtime
