// Holds an op's definition against its schema in the PyTorch that is running.
#pragma once

#include <ATen/core/function_schema.h>

#include "ops/registry.h"

namespace lazuli::lazy {

/// Why the definition cannot serve that schema. Empty if each argument has a parameter of its kind.
std::string mismatchOf(const ops::OpDefinition& definition, const c10::FunctionSchema& schema);

}  // namespace lazuli::lazy
