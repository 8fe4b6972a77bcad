// Convolution by 3x3 filters in tiles of m by m outputs. After the transforms it is a matrix
// product for each of the (m + 2)^2 points of a tile.
//
// The transformed filter is up to four times as large as the plain one. As a rule it is made
// once, and the tiles go by in blocks that suit the cache. For a large filter that changes in every
// run, and few tiles, writing and fetching it would take longer than the products. Then all tiles
// are transformed first, and the filter goes by in pieces.

#pragma once

#include <atomic>

#include "runtime/conv/correlation.h"
#include "runtime/conv/magnitudes.h"

namespace lazuli::runtime {

struct WinogradChoice {
  int tile = 0;  ///< The m, or 0 for the direct method.
  bool streamsFilter = false;
};

/// What the cost model expects to be fastest.
WinogradChoice chooseWinograd(const Machine& machine, const Correlation& sizes,
                              bool isFilterPrepared);

/// For each point, a matrix with a row for each tile or for each input channel.
struct Points {
  /// The processor does not follow so many streams by itself.
  static constexpr int64_t kAhead = 32;

  /// The extra line keeps the points in different sets of the cache.
  static int64_t strideFor(int64_t rows, int64_t columns) {
    return packedFloats(rows, columns) + 16;
  }
  static Points inPanels(float* data, int64_t rows, int64_t columns) {
    return {data, strideFor(rows, columns), rows * kPanel, kPanel};
  }

  float* at(int64_t point, int64_t row, int64_t column) const {
    return data + point * pointStride + column / kPanel * panelStride + row * rowStride +
           column % kPanel;
  }
  /// Beyond the first panel, only if `column` begins one.
  Points from(int64_t row, int64_t column) const {
    return {at(0, row, column), pointStride, panelStride, rowStride};
  }
  template <typename V>
  auto reader(int64_t row, int64_t column) const {
    return [first = at(0, row, column), stride = pointStride](size_t point) {
      __builtin_prefetch(first + point * stride + kAhead);
      return load<V>(first + point * stride);
    };
  }
  /// It takes the points in order.
  auto writer(int64_t row, int64_t column) const {
    return [next = at(0, row, column), stride = pointStride](size_t, auto value) mutable {
      __builtin_prefetch(next + kAhead, 1);
      store(next, value);
      next += stride;
    };
  }

  float* data;
  int64_t pointStride, panelStride, rowStride;
};

/// Transforms a filter block by block, and finds out on the way whether its values suit the method.
class FilterTransform {
 public:
  FilterTransform(InstructionSet isa, const PlainFilter& filter, int tile, const float* plain);

  /// Reads the block, and writes the first rows and columns of `to`. Threads may call it at once.
  void apply(FilterBlock& block, const Points& to);
  /// Once all blocks are done.
  bool suits() const;

 private:
  bool suitsOutput(int64_t output) const;

  InstructionSet isa_;
  const PlainFilter& filter_;
  int tile_;
  const float* plain_;
  std::vector<std::atomic<Magnitude>> greatest_;  // by output
};

/// What the convolutions and the filter's gradient share.
class WinogradTiles {
 public:
  static constexpr int64_t kMostBlockTiles = 256;

  int threads() const { return teams_ * teamSize_; }
  double busyShare() const { return busyShare_; }

 protected:
  WinogradTiles(const Machine& machine, const Correlation& sizes, int tile);

  int64_t floatsOf(int64_t rows, int64_t columns) const {
    return points_ * Points::strideFor(rows, columns);
  }

  struct Corner {
    int64_t image, y, x;
  };
  Corner cornerOf(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * tile_, tile % across_ * tile_};
  }
  /// The whole lines of `images` that some tiles have, moved down by `shift`.
  PrefetchRange linesOf(const Images& images, const float* data, Span tiles, int64_t shift) const;

  /// A bit for each output of a tile, row by row.
  using OutputMask = uint16_t;

  /// Writes row `tile - first` of `to` for each of `tiles`, and in that element of `blanks` the
  /// outputs whose window is all zero in a tile that is not. False if a window is weak.
  bool transformInput(const float* input, Span tiles, int64_t first, const Points& to,
                      OutputMask* blanks) const;
  /// The way back, for some channels, which begin at column 0 of `from`. It runs the epilogue.
  /// False if a result is not finite.
  bool transformOutput(const Points& from, Span tiles, int64_t first, Span channels,
                       const OutputMask* blanks, const Correlation::Operands& operands) const;
  /// Also writes the greatest magnitude of each tile, at its own number.
  void transformOutputGradient(const float* grad, Span tiles, int64_t first, const Points& to,
                               Magnitude* greatest) const;

  /// Either each thread is a team with blocks of its own, or all work on each block together.
  void together(Span items, const auto& body) const {
    int64_t parts = teamSize_ == 1 ? 1 : std::min<int64_t>(items.size(), 6 * teamSize_);
    parallelForStealing(machine_, teamSize_, parts,
                        [&](int, int64_t part) { body(items.share(part, parts)); });
  }
  void divide(int64_t blockTiles, bool separately);
  /// Of a team whose transforms and products have so many items.
  double shareOfTeam(int64_t inputItems, int64_t productItems, int64_t outputItems) const;

  Machine machine_;
  Correlation sizes_;
  PlainFilter filter_;
  int tile_;
  int64_t points_, down_, across_, tiles_, blockTiles_ = 0;
  int teams_ = 1, teamSize_ = 1;
  double busyShare_ = 1;
  std::vector<float> zeros_;
};

// The transforms round, and mix all the values of a tile. So they would spoil a count, and spread
// an outlier, a NaN or an infinity beyond its window. Each `run` returns false for such values, and
// the caller then uses the direct method.

class WinogradConvolution : public WinogradTiles {
 public:
  WinogradConvolution(const Machine& machine, const Correlation& sizes, int tile);

  /// A last cache line says whether the filter suits the method.
  int64_t filterFloats() const { return verdictOffset() + 16; }
  void pack(const float* plain, float* packed) const;

  size_t scratchBytes() const { return teams_ * teamFloats() * sizeof(float); }
  bool run(const Correlation::Operands& operands, std::byte* scratch) const;

 private:
  int64_t verdictOffset() const { return floatsOf(filter_.inputs, filter_.outputs); }
  int64_t pointStride() const;
  int64_t firstInputPoint() const;
  int64_t teamFloats() const { return (firstInputPoint() + points_) * pointStride(); }
  int64_t blocks() const { return divideCeil(tiles_, blockTiles_ * teams_) * teams_; }
  /// The items are by points, then panels, and then parts of the tiles.
  void multiplyItems(Span items, int64_t tiles, const Points& left, const Points& filter,
                     const Points& products, bool fetchesFilter,
                     const PrefetchRange& besides) const;

  int64_t rowParts_ = 1;
};

/// It takes the plain filter, of which it transforms a square at a time.
class StreamingWinograd : public WinogradTiles {
 public:
  StreamingWinograd(const Machine& machine, const Correlation& sizes, int tile);

  size_t scratchBytes() const;
  bool run(const Correlation::Operands& operands, std::byte* scratch) const;

 private:
  int64_t ownFloats() const { return floatsOf(kPanel, kPanel) + floatsOf(tiles_, kPanel); }
  PrefetchRange memoryOf(const float* plain, int64_t square) const;
  void multiplySquare(const Points& left, const Points& weights, Span inputs, int64_t columns,
                      const Points& products, const PrefetchRange& upcoming) const;
};

class WinogradFilterGradient : public WinogradTiles {
 public:
  WinogradFilterGradient(const Machine& machine, const Correlation& sizes, int tile);

  size_t scratchBytes() const;
  bool run(const float* input, const float* grad, float* filter, std::byte* scratch) const;

 private:
  /// The transformed input and gradient of some tiles.
  struct Block {
    Points left, right;
    int64_t tiles;
  };

  int64_t blockFloats() const;
  int64_t sumFloats() const;
  Block blockAt(float* data, int64_t tiles) const;
  /// Of one point, for some inputs and a panel of outputs.
  void multiplyPoint(const Block& block, int64_t point, Span inputs, int64_t panel,
                     const Matrix& sums, bool accumulates) const;
  /// From the first rows and columns of so many `sums`, which lie `sumFloats()` apart. False if a
  /// weight is not finite.
  bool transformBack(const Points& sums, int count, FilterBlock& block) const;
  bool sumByPieces(const Block& all, float* filter, float* scratch) const;
  bool addUpTeams(float* filter, float* scratch) const;

  bool streamsFilter_;  ///< All tiles are one block, and only a piece of the sums exists at a time.
  int64_t inputsInPiece_ = kPanel;
  int64_t slices_;  ///< Of the inputs, otherwise.
};

}  // namespace lazuli::runtime
