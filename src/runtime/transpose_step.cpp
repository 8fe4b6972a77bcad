#include "runtime/batch.h"
#include "runtime/steps.h"
#include "runtime/transpose.h"
#include "runtime/typed_step.h"

namespace lazuli::runtime {

Step transposeStep(View source, View result) {
  return [=](Binding& binding) -> Task {
    MatrixBatch from(source, binding), to(result, binding);
    // A patch is a few cache lines each way.
    constexpr int64_t kPatch = 64;
    int64_t rows = to.rows, columns = to.columns, down = piecesOf(rows, kPatch),
            across = piecesOf(columns, kPatch), patches = to.size() * down * across;
    return [=, threads = threadsFor(patches, 2 * to.size() * rows * columns)](const Frame& frame) {
      shareOut(threads, patches, [&](int, int64_t begin, int64_t end) {
        vectorized([&]<typename V>() {
          for (int64_t i = begin; i < end; ++i) {
            auto* read = reinterpret_cast<float*>(from.at(i / across / down, frame));
            auto* written = reinterpret_cast<float*>(to.at(i / across / down, frame));
            int64_t top = i / across % down * kPatch, left = i % across * kPatch;
            // The last square overlaps the one before it, if need be.
            for (int64_t y = top; y < std::min(top + kPatch, rows); y += kLanes<V>) {
              for (int64_t x = left; x < std::min(left + kPatch, columns); x += kLanes<V>) {
                int64_t row = std::min(y, rows - kLanes<V>),
                        column = std::min(x, columns - kLanes<V>);
                transposeSquare<V>(read + column * from.across + row, from.across,
                                   written + row * to.down + column, to.down);
              }
            }
          }
        });
      });
    };
  };
}

}  // namespace lazuli::runtime
