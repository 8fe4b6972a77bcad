// The steps that oneDNN runs. It generates code for the host, whatever the machine says.
#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime::onednn {

Task bindMatmul(const Matmul& matmul, Binder& binder);
Task bindConvolution(const Convolution& conv, Binder& binder);

}  // namespace lazuli::runtime::onednn
