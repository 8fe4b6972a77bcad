// `LAZULI_DUMP`, which prints the stages of each compilation.
#pragma once

#include <cstdio>
#include <format>

#include "support/switches.h"

namespace lazuli {

/// In one write, so that the stages of threads that compile at once do not mix.
inline void dump(std::string_view title, std::string_view text) {
  std::string all = std::format("// ---- {}\n{}{}", title, text, text.ends_with('\n') ? "" : "\n");
  std::fwrite(all.data(), 1, all.size(), stderr);
}

}  // namespace lazuli
