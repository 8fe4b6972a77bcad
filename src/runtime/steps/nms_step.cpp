#include <algorithm>
#include <cmath>
#include <numeric>

#include "runtime/platform/simd.h"
#include "runtime/steps/bind.h"
#include "runtime/steps/typed_step.h"

namespace lazuli::runtime {
namespace {

template <typename T>
struct Box {
  T left, top, right, bottom;
  T area() const { return (right - left) * (bottom - top); }
};

template <typename T>
class Suppressor {
 public:
  static constexpr size_t kScratchPerBox = sizeof(int64_t) + 5 * sizeof(T);

  Suppressor(InstructionSet isa, std::span<const Box<T>> boxes, double threshold,
             std::byte* scratch)
      : isa_(isa),
        boxes_(boxes),
        order_(reinterpret_cast<int64_t*>(scratch), boxes.size()),
        columns_(reinterpret_cast<T*>(scratch + order_.size_bytes())),
        threshold_(T(threshold)) {
    // The largest T that is not above it gives the same comparisons.
    if (threshold_ > threshold) threshold_ = std::nextafter(threshold_, -T(INFINITY));
  }

  /// Boxes on the two sides of a vertical gap cannot suppress each other. Callers shift each
  /// class's boxes sideways to treat all in one call, so that is common, and saves most pairs.
  void run(bool* kept) {
    std::iota(order_.begin(), order_.end(), 0);
    auto isPlain = [](const Box<T>& box) { return std::isfinite(box.left + box.right); };
    if (!(threshold_ >= 0) || !std::ranges::all_of(boxes_, isPlain)) return runGroup(order_, kept);
    std::ranges::sort(order_, {}, [&](int64_t i) { return boxes_[i].left; });
    for (auto begin = order_.begin(), end = begin; begin != order_.end(); begin = end) {
      for (T reach = boxes_[*end++].right; end != order_.end() && boxes_[*end].left < reach; ++end)
        reach = std::max(reach, boxes_[*end].right);
      std::sort(begin, end);
      runGroup({begin, end}, kept);
    }
  }

 private:
  void runGroup(std::span<const int64_t> group, bool* kept) {
    vectorized(isa_, [&]<typename>() { suppress(group, kept); });
  }

  void suppress(std::span<const int64_t> group, bool* kept) {
    size_t pitch = group.size(), count = 0;
    T *left = columns_, *top = left + pitch, *right = top + pitch, *bottom = right + pitch,
      *area = bottom + pitch;
    for (int64_t index : group) {
      Box<T> box = boxes_[index];
      T own = box.area(), threshold = threshold_, zero = 0;
      int hits = 0;
#pragma omp simd reduction(+ : hits)
      for (size_t i = 0; i < count; ++i) {
        T shared = larger(zero, smaller(right[i], box.right) - larger(left[i], box.left)) *
                   larger(zero, smaller(bottom[i], box.bottom) - larger(top[i], box.top));
        hits += shared / (area[i] + own - shared) > threshold;
      }
      kept[index] = hits == 0;
      if (hits) continue;
      left[count] = box.left, top[count] = box.top, right[count] = box.right;
      bottom[count] = box.bottom, area[count++] = own;
    }
  }

  // By value, since gcc does not vectorise the references of std::max.
  static T larger(T a, T b) { return a < b ? b : a; }
  static T smaller(T a, T b) { return b < a ? b : a; }

  InstructionSet isa_;
  std::span<const Box<T>> boxes_;
  std::span<int64_t> order_;
  T* columns_;  // of the boxes of the group that are kept so far
  T threshold_;
};

}  // namespace

Task bindStep(const Nms& step, Binder& binder) {
  return forFloat(step.boxes.dtype, [&]<typename T>(T) {
    auto count = size_t(binder.evaluate(step.boxes.shape[0]));
    binder.needScratch(count * Suppressor<T>::kScratchPerBox);
    return
        [count, isa = binder.machine.isa, threshold = step.threshold,
         from = binder.address(step.boxes), to = binder.address(step.result)](const Frame& frame) {
          Suppressor<T>(isa, {elementsAt<Box<T>>(from, frame), count}, threshold, frame.scratch)
              .run(elementsAt<bool>(to, frame));
        };
  });
}

}  // namespace lazuli::runtime
