// Runs Linalg and TOSA through MLIR's own lowerings, with no part of Lazuli's CPU backend. That
// makes a call an independent check of an exported module. It is not fast.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "support/dtype.h"
#include "support/shape.h"

namespace lazuli::upstream {

struct MemRef {
  std::byte* data;
  Ints shape, strides;
};

class Function {
 public:
  /// What comes from a file is compiled and called in child processes, since damage that no
  /// verifier sees can crash a lowering, or make the code read out of bounds or divide by zero.
  Function(const std::string& text, bool isFromFile);
  ~Function();

  /// The arguments are contiguous and have the function's types. The results are valid while
  /// `receive` runs.
  void call(std::span<const MemRef> arguments,
            const std::function<void(const MemRef&, DType)>& receive) const;

 private:
  struct Code;
  std::unique_ptr<Code> code_;
  bool isFromFile_;
};

}  // namespace lazuli::upstream
