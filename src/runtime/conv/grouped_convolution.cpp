#include "runtime/conv/grouped_convolution.h"

#include <algorithm>
#include <utility>

#include "runtime/platform/memory.h"

namespace lazuli::runtime {
namespace {

template <int Bit, typename V, size_t... Lane>
V withLanesFlipped(V x, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(x, x, (Lane ^ Bit) % kLanes<V>...);
}

/// Lane l of the result is lane `l ^ turn` of `x`.
template <typename V>
V turned(V x, int64_t turn) {
  constexpr auto kAll = std::make_index_sequence<kLanes<V>>();
  if (turn & 1) x = withLanesFlipped<1>(x, kAll);
  if (turn & 2) x = withLanesFlipped<2>(x, kAll);
  if (turn & 4) x = withLanesFlipped<4>(x, kAll);
  return turn & 8 ? withLanesFlipped<8>(x, kAll) : x;
}

/// Calls `body<V, Turns>()`, with at most `turns` turns at once.
template <int MostTurns>
void withTurns(InstructionSet isa, int64_t turns, const auto& body) {
  if constexpr (MostTurns > 1)
    if (turns < MostTurns) return withTurns<MostTurns / 2>(isa, turns, body);
  vectorized(isa, [&]<typename V>() { body.template operator()<V, MostTurns>(); });
}

int64_t firstChannel(int64_t vector, int64_t lanes, const Filter& filter) {
  return std::min(vector * lanes, filter.outputs - lanes);
}

template <typename V, int Turns>
void correlateTile(const Filter& filter, const Indirection::Phase& phase,
                   const Indirection::Table& table, int64_t first, int64_t channel,
                   const float* weights, V bias) {
  const int64_t turnFloats = filter.taps() * kLanes<V>;
  std::array<V, kTileRows> totals;
  totals.fill(bias);
  for (int64_t turn = 0; turn < (Turns == 1 ? 1 : filter.inputs); turn += Turns) {
    V sums[kTileRows][Turns] = {};
    const float* const* sources = table.sources + first;
    for (const Indirection::Tap& tap : phase.taps) {
      const float* own = weights + turn * turnFloats + tap.number * kLanes<V>;
#pragma GCC unroll 6
      for (int pixel = 0; pixel < kTileRows; ++pixel) {
        V x = load<V>(sources[pixel] + channel);
#pragma GCC unroll 4
        for (int j = 0; j < Turns; ++j) sums[pixel][j] += x * load<V>(own + j * turnFloats);
      }
      sources += table.stride;
    }
#pragma GCC unroll 6
    for (int pixel = 0; pixel < kTileRows; ++pixel) {
      V sum = sums[pixel][0];
#pragma GCC unroll 4
      for (int j = 1; j < Turns; ++j) sum += turned(sums[pixel][j], j);
      totals[pixel] += turned(sum, turn & ~(Turns - 1));
    }
  }
#pragma GCC unroll 6
  for (int pixel = 0; pixel < kTileRows; ++pixel)
    store(table.results[first + pixel] + channel, totals[pixel]);
}

/// Adds one band's share of the gradient for one vector of channels.
template <typename V, int Turns>
void addFilterGradient(const Filter& filter, const Indirection::Table& table, int64_t channel,
                       float* gradient) {
  constexpr int kTaps = 9;
  const int64_t taps = filter.taps();
  for (int64_t turn = 0; turn < filter.inputs; turn += Turns) {
    for (int64_t first = 0; first < taps; first += kTaps) {
      std::array<const float* const*, kTaps> sources;
      for (int tap = 0; tap < kTaps; ++tap)
        sources[tap] = table.sources + std::min(first + tap, taps - 1) * table.stride;
      V sums[kTaps][Turns] = {};
      for (int64_t pixel = 0; pixel < table.pixels; ++pixel) {
        V grad = load<V>(table.results[pixel] + channel);
        if (turn) grad = turned(grad, turn);
#pragma GCC unroll 9
        for (int tap = 0; tap < kTaps; ++tap) {
          V x = load<V>(sources[tap][pixel] + channel);
#pragma GCC unroll 2
          for (int j = 0; j < Turns; ++j) sums[tap][j] += x * turned(grad, j);
        }
      }
#pragma GCC unroll 9
      for (int tap = 0; tap < kTaps; ++tap) {
#pragma GCC unroll 2
        for (int j = 0; j < Turns && first + tap < taps; ++j) {
          float* total = gradient + ((turn + j) * taps + first + tap) * kLanes<V>;
          store(total, load<V>(total) + sums[tap][j]);
        }
      }
    }
  }
}

}  // namespace

bool GroupedConvolution::suits(const Convolution& conv, InstructionSet isa) {
  Size channels = conv.filter.shape[0], group = conv.filter.shape[1];
  return conv.groups > 1 && conv.strides.size() == 2 && conv.operandType() == DType::Float32 &&
         group.isConstant() && channels.same(group * conv.groups) && group > 0 &&
         floatLanes(isa) % group.example() == 0 && channels >= floatLanes(isa);
}

GroupedConvolution::GroupedConvolution(const Machine& machine, const Correlation& sizes,
                                       Convolution::Direction direction)
    : machine_(machine),
      filter_(sizes.filter),
      direction_(direction),
      vectors_(divideCeil(filter_.outputs, machine_.lanes())),
      threads_(threadsFor(machine_, sizes.output.batch * sizes.output.height,
                          sizes.multiplications() / 4)),
      indirection_(machine.isa, sizes, direction == Convolution::GradInput, threads_),
      lines_(DepthwiseLines::make(machine.isa, sizes, direction == Convolution::GradInput)) {}

void GroupedConvolution::forEachWeight(const auto& visit) const {
  const int64_t lanes = machine_.lanes(), group = filter_.inputs;
  const auto [outer, inner, down, across] = filter_.strides;
  for (int64_t vector = 0, packed = 0; vector < vectors_; ++vector) {
    for (int64_t turn = 0; turn < group; ++turn) {
      std::array<int64_t, kLanes<Floats16>> starts;
      for (int64_t lane = 0; lane < lanes; ++lane) {
        int64_t input = lane, output = lane ^ turn;
        if (direction_ == Convolution::GradInput) std::swap(input, output);
        starts[lane] =
            (firstChannel(vector, lanes, filter_) + output) * outer + (input & (group - 1)) * inner;
      }
      for (int64_t y = 0; y < filter_.height; ++y)
        for (int64_t x = 0; x < filter_.width; ++x)
          for (int64_t lane = 0; lane < lanes; ++lane)
            visit(starts[lane] + y * down + x * across, packed++);
    }
  }
}

void GroupedConvolution::pack(const float* plain, float* packed) const {
  forEachWeight([=](int64_t from, int64_t to) { packed[to] = plain[from]; });
}

void GroupedConvolution::unpack(float* plain, const float* packed) const {
  forEachWeight([=](int64_t to, int64_t from) { plain[to] = packed[from]; });
}

size_t GroupedConvolution::bytesPerThread() const {
  return indirection_.scratchBytes() +
         (direction_ == Convolution::GradFilter ? aligned(filterFloats() * sizeof(float)) : 0);
}

void GroupedConvolution::runTiles(const Correlation::Operands& operands, int64_t band,
                                  std::byte* scratch) const {
  constexpr int64_t kWeightsInFirstCache = 4096;
  const int64_t vectorFloats = filterFloats() / vectors_,
                block = divideCeil(kWeightsInFirstCache, vectorFloats),
                turns = std::min<int64_t>(
                    filter_.inputs, std::max(machine_.lanes() / 4, 2));  // as the registers allow
  for (const Indirection::Phase& phase : indirection_.phases()) {
    Indirection::Table table =
        indirection_.locate(band, phase, operands.input, operands.output, scratch);
    withTurns<4>(machine_.isa, turns, [&]<typename V, int Turns>() {
      for (int64_t start = 0; start < vectors_; start += block) {
        for (int64_t first = 0; first < table.pixels; first += kTileRows) {
          for (int64_t vector = start; vector < std::min(start + block, vectors_); ++vector) {
            int64_t channel = firstChannel(vector, kLanes<V>, filter_);
            correlateTile<V, Turns>(filter_, phase, table, first, channel,
                                    operands.filter + vector * vectorFloats,
                                    operands.bias ? load<V>(operands.bias + channel) : V{});
          }
        }
      }
    });
  }
}

void GroupedConvolution::run(const Correlation::Operands& operands, std::byte* scratch) const {
  parallelForStealing(machine_, threads_, indirection_.bands(), [&](int thread, int64_t band) {
    const Span pixels = indirection_.pixelsOf(band);
    if (lines_)
      lines_->run(operands, pixels);
    else
      runTiles(operands, band, scratch + thread * bytesPerThread());
    operands.epilogue(pixels, {0, filter_.outputs});
  });
}

void GroupedConvolution::findFilterGradient(const float* input, float* grad, float* filter,
                                            std::byte* scratch) const {
  const int64_t floats = filterFloats(), vectorFloats = floats / vectors_,
                turns = std::min<int64_t>(filter_.inputs, divideCeil(machine_.lanes(), 8));
  auto partial = [&](int64_t part) {
    return reinterpret_cast<float*>(scratch + part * bytesPerThread() +
                                    indirection_.scratchBytes());
  };
  // The parts are fixed, so that the order of the sums is.
  parallelForStealing(machine_, threads_, threads_, [&](int, int64_t part) {
    std::fill_n(partial(part), floats, 0.0F);
    Span bands = Span{0, indirection_.bands()}.share(part, threads_);
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      Indirection::Table table = indirection_.locate(band, indirection_.phases()[0], input, grad,
                                                     scratch + part * bytesPerThread());
      withTurns<2>(machine_.isa, turns, [&]<typename V, int Turns>() {
        for (int64_t vector = 0; vector < vectors_; ++vector)
          addFilterGradient<V, Turns>(filter_, table, firstChannel(vector, kLanes<V>, filter_),
                                      partial(part) + vector * vectorFloats);
      });
    }
  });
  for (int part = 1; part < threads_; ++part)
    std::transform(partial(0), partial(0) + floats, partial(part), partial(0), std::plus());
  unpack(filter, partial(0));
}

}  // namespace lazuli::runtime
