#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lazuli::run {

struct Options {
  /// The model, and then the inputs.
  std::vector<std::string> files;
  std::optional<std::string> output, function;
  int threads = 0;
  std::optional<uint64_t> seed;
  bool times = false, describes = false, verifies = false;
};

/// Exits after `--help`, and with 2 for a malformed command line.
Options parseOptions(int count, char** words);

}  // namespace lazuli::run
