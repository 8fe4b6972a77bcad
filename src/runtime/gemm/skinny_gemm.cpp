#include "runtime/gemm/skinny_gemm.h"

#include <algorithm>
#include <array>

#include "runtime/gemm/blocked_gemm.h"
#include "runtime/gemm/dot_products.h"
#include "runtime/platform/simd.h"

namespace lazuli::runtime {
namespace {

/// The weight goes by in so many columns, which are two tiles or three rounds of dot products. Only
/// the next ones are fetched, since more would push the rows out of the cache.
constexpr int64_t kColumnsAtOnce = 12;

int64_t packedRowsOf(const Machine& machine, int64_t rows) {
  constexpr int64_t kFewestPacked = 25;
  if (rows < kFewestPacked) return 0;
  int64_t rest = rows % machine.lanes();
  return rest <= mostDotRows(machine.lanes()) ? rows - rest : rows;
}

/// The rows of a slice stay in the cache. The longer it is, the better the weight streams.
int64_t sliceDepthOf(const Machine& machine, int64_t depth, int64_t rows, int64_t packedRows) {
  constexpr int64_t kShortest = 256;
  int64_t bytesAcross =
              (panelsOf(packedRows) * kPanel + rows - packedRows) * int64_t(sizeof(float)),
          deepest = std::max(kShortest, machine.privateCacheBytes / 3 / bytesAcross);
  return divideCeil(depth, divideCeil(depth, deepest) * 16) * 16;
}

}  // namespace

bool SkinnyGemm::suits(const Machine& machine, const Sizes& sizes) {
  constexpr int64_t kShallowest = 256, kMostRows = 160;
  if (sizes.rows > kMostRows || sizes.depth < kShallowest || 2 * sizes.rows > sizes.columns)
    return false;
  // Threads share out only the columns.
  int64_t panels = panelsOf(sizes.columns), threads = machine.threads;
  return sizes.rows <= kPanel / 2 || panels % threads == 0 || panels >= 3 * threads;
}

SkinnyGemm::SkinnyGemm(const Machine& machine, const Sizes& sizes)
    : machine_(machine),
      sizes_(sizes),
      packedRows_(packedRowsOf(machine, sizes.rows)),
      paddedRows_(divideCeil(packedRows_, machine_.lanes()) * machine_.lanes()),
      sliceDepth_(sliceDepthOf(machine, sizes.depth, sizes.rows, packedRows_)),
      threads_(threadsFor(machine_, panelsOf(sizes.columns),
                          std::max(sizes.rows, kTileRows) * sizes.depth * sizes.columns / 8)) {
  // Several parts for each thread let a fast one help a slow one.
  int64_t panels = panelsOf(sizes.columns);
  constexpr int64_t kMostPanelsInPart = 12;
  parts_ = std::max(divideCeil(panels, kMostPanelsInPart),
                    threads_ > 1 ? std::min<int64_t>(panels, 4 * threads_) : 1);
  panelsUnderWay_ = sliceDepth_ < sizes.depth ? divideCeil(panels, parts_) : 1;
}

bool SkinnyGemm::readsWeightOnce() const { return sizes_.rows <= mostDotRows(machine_.lanes()); }

int64_t SkinnyGemm::sharedFloats() const { return packedFloats(sizes_.depth, packedRows_); }

/// The transposed sums of the panels under way, and one panel of the result.
int64_t SkinnyGemm::sumFloats() const { return (panelsUnderWay_ + 1) * kPanel * paddedRows_; }

/// After the sums come the columns at hand in float32, if they are not so already.
int64_t SkinnyGemm::ownFloats() const {
  return sumFloats() + (sizes_.isRightHalf && packedRows_ ? kColumnsAtOnce * sliceDepth_ : 0);
}

void SkinnyGemm::packRows(const Matrix& left, float* packed) const {
  constexpr int64_t kPiece = 128;
  const Matrix transposed{left.data, 1, left.down};
  const int64_t panels = panelsOf(packedRows_), pieces = divideCeil(sizes_.depth, kPiece);
  parallelFor(machine_, threads_, panels * pieces, [&](int, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      int64_t panel = i / pieces, at = i % pieces * kPiece;
      packPanel(machine_.isa, transposed.from(at, panel * kPanel),
                std::min(kPiece, sizes_.depth - at), columnsOf(panel, packedRows_).size(),
                packed + (panel * sizes_.depth + at) * kPanel);
    }
  });
}

/// What to fetch while working on `columns`.
PrefetchRange SkinnyGemm::fetch(const SourceMatrix& right, Span columns, Span depth) const {
  constexpr int64_t kStreamsByItself = 4096;  // bytes; the processor's own prefetching is faster
  int64_t first = columns.begin + kColumnsAtOnce,
          count = std::min(columns.size(), sizes_.columns - first);
  if (count <= 0 || depth.size() * right.width() >= kStreamsByItself) return {};
  return right.memoryOf(depth, {first, first + count});
}

void SkinnyGemm::multiplyPacked(const SourceMatrix& right, Span columns, Span depth,
                                const float* packed, const Matrix& sums, float* widened) const {
  SourceMatrix rows = right.from(depth.begin, columns.begin).transposed();
  if (sizes_.isRightHalf) {
    const Matrix copy{widened, sliceDepth_, 1};
    copyRows(machine_.isa, rows, columns.size(), depth.size(), copy);
    rows = copy;
  }
  std::array<const float*, kColumnsAtOnce> pointers;
  for (int64_t i = 0; i < columns.size(); ++i) pointers[i] = rows.address<float>(i);
  for (int64_t panel = 0, panels = panelsOf(packedRows_); panel < panels; ++panel)
    multiply(machine_.isa,
             {pointers.data(),
              1,
              depth.size(),
              1,
              packed + (panel * sizes_.depth + depth.begin) * kPanel,
              {0, columns.size()},
              columnsOf(panel, paddedRows_),
              sums,
              depth.begin == 0 ? Matrix() : sums},
             fetch(right, columns.share(panel, panels), depth));
}

void SkinnyGemm::multiplyRest(const Operands& operands, Span columns, Span depth) const {
  const Span rest{packedRows_, sizes_.rows};
  for (int64_t i = 0, count = divideCeil(rest.size(), mostDotRows(machine_.lanes())); i < count;
       ++i) {
    Span rows = rest.share(i, count);
    std::array<const float*, kTileRows> pointers;
    for (int64_t j = 0; j < rows.size(); ++j)
      pointers[j] = &operands.left.at(rows.begin + j, depth.begin);
    const MicroGemm product{pointers.data(),
                            1,
                            depth.size(),
                            1,
                            nullptr,
                            rows,
                            columns,
                            operands.result,
                            depth.begin == 0 ? Matrix{operands.bias, 0, 1} : operands.result};
    const SourceMatrix right = operands.right.from(depth.begin, columns.begin);
    if (readsWeightOnce())
      streamColumns(machine_.isa, product, right);
    else
      multiplyByColumns(
          machine_.isa, product, right,
          packedRows_ ? PrefetchRange() : fetch(operands.right, columns.share(i, count), depth));
  }
}

void SkinnyGemm::writeOut(const Operands& operands, Span columns, const Matrix& sums,
                          float* spare) const {
  packPanel(machine_.isa, {sums.data, 1, sums.down}, paddedRows_, columns.size(), spare);
  vectorized(machine_.isa, [&]<typename V>() {
    const float* bias = operands.bias ? operands.bias + columns.begin : nullptr;
    for (int64_t row = 0; row < packedRows_; ++row) {
      const float* from = spare + row * kPanel;
      float* to = &operands.result.at(row, columns.begin);
      int64_t i = 0;
      for (; i + kLanes<V> <= columns.size(); i += kLanes<V>)
        store(to + i, bias ? load<V>(from + i) + load<V>(bias + i) : load<V>(from + i));
      for (; i < columns.size(); ++i) to[i] = bias ? from[i] + bias[i] : from[i];
    }
  });
  operands.epilogue({0, sizes_.rows}, columns);
}

void SkinnyGemm::runPanels(const Operands& operands, Span panels, const float* packed,
                           float* own) const {
  const int64_t atOnce = readsWeightOnce() ? kPanel : kColumnsAtOnce;
  for (int64_t at = 0; at < sizes_.depth; at += sliceDepth_) {
    Span depth{at, std::min(at + sliceDepth_, sizes_.depth)};
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      Span columns = columnsOf(panel, sizes_.columns);
      Matrix sums{own + (1 + panel % panelsUnderWay_) * kPanel * paddedRows_, paddedRows_, 1};
      for (int64_t first = columns.begin; first < columns.end; first += atOnce) {
        Span some{first, std::min(first + atOnce, columns.end)};
        if (packedRows_)
          multiplyPacked(operands.right, some, depth, packed, sums.from(first - columns.begin, 0),
                         own + sumFloats());
        multiplyRest(operands, some, depth);
      }
      if (depth.end == sizes_.depth) writeOut(operands, columns, sums, own);
    }
  }
}

void SkinnyGemm::run(const Operands& operands, std::byte* scratch) const {
  if (packedRows_) packRows(operands.left, reinterpret_cast<float*>(scratch));
  runOnPacked(operands, scratch);
}

void SkinnyGemm::runOnPacked(const Operands& operands, std::byte* scratch) const {
  parallelForStealing(machine_, threads_, parts_,
                      [&](int thread, int64_t part) { runPart(operands, part, thread, scratch); });
}

void SkinnyGemm::runPart(const Operands& operands, int64_t part, int thread,
                         std::byte* scratch) const {
  auto* packed = reinterpret_cast<float*>(scratch);
  runPanels(operands, Span{0, panelsOf(sizes_.columns)}.share(part, parts_), packed,
            packed + sharedFloats() + thread * ownFloats());
}

}  // namespace lazuli::runtime
