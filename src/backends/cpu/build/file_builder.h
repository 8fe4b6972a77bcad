// Compiles functions ahead of time, into a .lazuli file.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "targets/weight.h"

namespace lazuli {
class Module;
}

namespace lazuli::cpu {

struct FunctionToBuild {
  std::string name;
  const Module* module;  ///< In the torch dialect.
  /// Those that are arguments, by name. One that any function updates is state, and is the same in
  /// each function that has its name.
  std::map<std::string, targets::Weight> weights;
};

/// `processor` is "x86-64" or "aarch64". `write` gets the file's parts, each with its offset.
void buildFile(const std::vector<FunctionToBuild>& functions, std::string_view processor,
               int threads, const std::function<void(size_t, std::span<const std::byte>)>& write);

}  // namespace lazuli::cpu
