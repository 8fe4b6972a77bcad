// Owns what the C interface gives, and throws its errors.
#pragma once

#include <memory>

#include "tensor.h"

namespace lazuli::run {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline void check(lazuli_error* given) {
  if (Owned<lazuli_error> error(given, lazuli_error_free); error) fail("{}", error->message);
}

/// What a function of the C interface puts in its last argument.
template <typename T>
Owned<T> make(void (*free)(T*), auto* function, auto... arguments) {
  T* made = nullptr;
  check(function(arguments..., &made));
  return {made, free};
}

}  // namespace lazuli::run
