// Passes from prim to prim. Each has a file and a test of its own name.

#pragma once

#include <memory>

namespace mlir {
class Pass;
}

namespace lazuli::passes {

/// `expand-contractions`: restates the matmuls and convolutions that are not float32, or are
/// empty, as a product and a sum.
std::unique_ptr<mlir::Pass> createExpandContractions();

/// `fold-channel-affine`: moves a scale for each channel from a convolution's result into its
/// filter, and merges the shifts that follow, where all of these depend only on stable arguments.
/// That is how batch norm disappears in inference.
std::unique_ptr<mlir::Pass> createFoldChannelAffine();

}  // namespace lazuli::passes
