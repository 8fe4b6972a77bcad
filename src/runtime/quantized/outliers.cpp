#include "runtime/quantized/outliers.h"

namespace lazuli::runtime {

unsigned outliersAmong(const std::array<int8_t, kTermsAtOnce>& terms) {
  constexpr int kLargestSum = INT16_MAX / UINT8_MAX;
  unsigned outliers = 0;
  for (int first : {0, 2}) {
    const std::array places{first, first + 1, first + 4, first + 5};
    for (int sign : {1, -1}) {
      std::array<int, 4> sizes;
      for (int i = 0; i < 4; ++i) sizes[i] = std::max(sign * terms[places[i]], 0);
      while (sizes[0] + sizes[1] + sizes[2] + sizes[3] > kLargestSum) {
        int* largest = std::ranges::max_element(sizes);
        outliers |= 1U << places[largest - sizes.data()];
        *largest = 0;
      }
    }
  }
  return outliers;
}

}  // namespace lazuli::runtime
