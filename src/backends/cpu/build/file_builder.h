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
  const Module* module;                            ///< In the torch dialect.
  std::map<std::string, targets::Weight> weights;  ///< Those that are arguments, by name.
  /// For each of them that any function updates, its name as state.
  std::map<std::string, std::string> states;
};

/// `processor` is "x86-64" or "aarch64". `write` gets the file's parts, each with its offset.
void buildFile(const std::vector<FunctionToBuild>& functions, std::string_view processor,
               int threads, const std::function<void(size_t, std::span<const std::byte>)>& write);

}  // namespace lazuli::cpu
