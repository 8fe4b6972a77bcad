// Convolution by 3x3 filters in tiles of m by m outputs. After the transforms it is a matrix
// product for each of the (m + 2)^2 points of a tile. Tiles go through in blocks that suit the
// cache.

#pragma once

#include "runtime/conv/correlation.h"
#include "runtime/conv/magnitudes.h"

namespace lazuli::runtime {

/// The m that the cost model expects to be fastest, or 0 for the direct method.
int chooseWinogradTile(const Machine& machine, const Correlation& sizes, bool isFilterPrepared);

/// What the convolution and its filter's gradient share.
class WinogradTiles {
 public:
  int threads() const { return teams_ * teamSize_; }

 protected:
  WinogradTiles(const Machine& machine, const Correlation& sizes, int tile);

  /// For each point, a matrix with a row for each tile of a block or for each input channel.
  struct Points {
    float* data;
    int64_t pointStride, panelStride, rowStride;

    float* at(int64_t point, int64_t row, int64_t column) const {
      return data + point * pointStride + column / kPanel * panelStride + row * rowStride +
             column % kPanel;
    }
    template <typename V>
    auto reader(int64_t row, int64_t column) const {
      return [first = at(0, row, column), stride = pointStride](size_t point) {
        return load<V>(first + point * stride);
      };
    }
    /// It takes the points in order.
    auto writer(int64_t row, int64_t column) const {
      return [next = at(0, row, column), stride = pointStride](size_t, auto value) mutable {
        store(next, value);
        next += stride;
      };
    }
  };
  /// The extra line keeps the points in different sets of the cache.
  static int64_t pointStride(int64_t rows, int64_t columns) {
    return packedFloats(rows, columns) + 16;
  }
  static Points inPanels(float* data, int64_t rows, int64_t columns) {
    return {data, pointStride(rows, columns), rows * kPanel, kPanel};
  }
  int64_t floatsOf(int64_t rows, int64_t columns) const {
    return points_ * pointStride(rows, columns);
  }

  struct Corner {
    int64_t image, y, x;
  };
  Corner cornerOf(int64_t tile) const {
    return {tile / across_ / down_, tile / across_ % down_ * tile_, tile % across_ * tile_};
  }

  /// A bit for each output of a tile, row by row.
  using OutputMask = uint16_t;
  /// A value that is this many bits below another of its tile takes on too much of that one's
  /// error.
  static constexpr int kWeakBits = 7;

  /// Writes row `tile - first` of `to` for each of `tiles`, and in that element of `blanks` the
  /// outputs whose window is all zero in a tile that is not. False if a window is weak.
  bool transformInput(const float* input, Span tiles, int64_t first, const Points& to,
                      OutputMask* blanks) const;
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

  static constexpr int64_t kMostBlockTiles = 192;
  Machine machine_;
  Correlation sizes_;
  int tile_;
  int64_t points_, down_, across_, tiles_, blockTiles_ = 0;
  int teams_ = 1, teamSize_ = 1;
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
  int64_t teamFloats() const;
  int64_t verdictOffset() const { return floatsOf(sizes_.filter.inputs, sizes_.filter.outputs); }
  bool suitsOutput(const float* plain, int64_t output, Magnitude greatest) const;
  bool transformOutput(const Points& from, Span tiles, int64_t first, const OutputMask* blanks,
                       const Correlation::Operands& operands) const;
};

class WinogradFilterGradient : public WinogradTiles {
 public:
  WinogradFilterGradient(const Machine& machine, const Correlation& sizes, int tile);

  size_t scratchBytes() const { return teams_ * teamFloats() * sizeof(float); }
  bool run(const float* input, const float* grad, float* filter, std::byte* scratch) const;

 private:
  int64_t teamFloats() const;
  bool transformFilter(float* scratch, float* filter) const;
};

}  // namespace lazuli::runtime
