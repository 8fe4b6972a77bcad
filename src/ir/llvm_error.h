#pragma once

#include <llvm/Support/Error.h>

#include "support/error.h"

namespace lazuli {

/// Turns a failure of LLVM's into an `Error`.
inline void check(llvm::Error error) {
  if (error) fail("LLVM cannot compile the code: {}", llvm::toString(std::move(error)));
}

template <typename T>
T check(llvm::Expected<T> expected) {
  check(expected.takeError());
  return std::forward<T>(*expected);
}

}  // namespace lazuli
