#pragma once

#include <pybind11/pybind11.h>

#include <set>

#include "backends/backend.h"

namespace lazuli::bindings {

/// `prepare` takes an `Ir` and gives a function. That takes a list of numbers and of tensors of
/// bytes, and gives a list of tensors of bytes.
std::unique_ptr<Backend> createPythonBackend(std::string target, pybind11::function prepare,
                                             std::set<std::string, std::less<>> declined);

}  // namespace lazuli::bindings
