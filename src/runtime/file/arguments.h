// Holds a caller's tensors against what a function takes. These throw `InputError`.
#pragma once

#include "runtime/file/session.h"

namespace lazuli::runtime::file {

std::span<std::byte> checkedBytes(const Port& port, const TensorView& given);

struct Arguments {
  std::vector<std::span<std::byte>> bytes;
  Ints symbols;
};

Arguments checkedArguments(const Function& function, std::span<const TensorView> given);

/// Their names, with commas between them.
std::string listOf(const auto& all, const auto& nameOf) {
  std::string text;
  for (const auto& each : all) text += (text.empty() ? "" : ", ") + std::invoke(nameOf, each);
  return text;
}

}  // namespace lazuli::runtime::file
