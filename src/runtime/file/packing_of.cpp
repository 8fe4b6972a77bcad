#include "runtime/conv/filter_packing.h"
#include "runtime/file/description.h"
#include "runtime/gemm/bound_matmul.h"
#include "runtime/quantized/packed_weights.h"

namespace lazuli::runtime::file {

Packing packingOf(const PackedLayout& layout, const Machine& machine) {
  switch (layout.kind) {
    case PackedLayout::Panels: return panelPacking(layout, machine);
    case PackedLayout::Filter: return filterPacking(layout, machine);
    default: return quantizedPacking(layout, machine);
  }
}

}  // namespace lazuli::runtime::file
