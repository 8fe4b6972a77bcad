// A function that keeps its name in the prim dialect, for a target that has an op or a kernel for
// it:
//
//     composite("softmax", {{"input", x}}, {{"dims", dims}}, [&] {
//       Tensor weights = exp(x - reduce(Fn::Max, x, dims));
//       return Tensors{weights / sum(weights, dims)};
//     });
#pragma once

#include <functional>

#include "ops/builder/tensor.h"

namespace lazuli::ops {

struct CompositeInput {
  CompositeInput(const char* role, Tensor& tensor) : role(role), tensor(&tensor) {}
  CompositeInput(const char* role, std::optional<Tensor>& tensor)
      : role(role), tensor(tensor ? &*tensor : nullptr) {}

  const char* role;
  Tensor* tensor;
};

struct CompositeSetting {
  const char* name;
  std::variant<bool, int64_t, double, Ints> value;
};

/// `define` must use no tensor from outside but the inputs, which stand for the definition's
/// arguments while it runs. An input that it does not use is left out, and one that is a known real
/// number becomes a setting. With a complex input there is only the definition.
Tensors composite(std::string_view kind, const std::vector<CompositeInput>& inputs,
                  std::vector<CompositeSetting> settings, const std::function<Tensors()>& define);

}  // namespace lazuli::ops
