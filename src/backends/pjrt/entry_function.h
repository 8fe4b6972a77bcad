// A graph's function in the form that a plug-in gets. Each transfer to a device has a fixed cost,
// and an optimizer's step takes hundreds of numbers. So
//
//   @main(%w: tensor<4xf32>, %unused: tensor<2xf32>, %rate: tensor<f64>, %decay: tensor<f64>)
//
// becomes
//
//   @main(%w: tensor<4xf32> {tf.aliasing_output = 0}, %numbers: tensor<2xf64>)
#pragma once

#include "backends/backend.h"

namespace lazuli {
class Module;
}

namespace lazuli::pjrt {

struct EntryFunction {
  /// It changes the module.
  EntryFunction(Module& module, std::span<const ArgumentRole> roles);

  struct Input {
    size_t argument;
    BufferType type;
  };
  std::vector<Input> tensors;
  /// The arguments that make up the last two inputs. An input that would be empty is left out.
  std::vector<size_t> reals, integers;
  std::vector<BufferType> results;
  std::string text;
};

}  // namespace lazuli::pjrt
