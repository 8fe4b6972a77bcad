#include "runtime/conv/general_convolution.h"

#include "runtime/conv/geometry.h"

namespace lazuli::runtime {

Task bindGeneralConvolution(const Convolution& conv, Binder& binder) {
  require(conv.strides.size() <= general::kDims && conv.operandType() == DType::Float32,
          "this runtime has no convolution of {} in {} dimensions", conv.operandType(),
          conv.strides.size());
  return conv.direction == Convolution::GradFilter ? general::bindFilterGradient(conv, binder)
                                                   : general::bindCorrelation(conv, binder);
}

}  // namespace lazuli::runtime
