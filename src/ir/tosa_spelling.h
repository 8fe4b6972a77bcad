// MLIR 21 spells the modes of `tosa.resize` and `tosa.rescale` as a string, and later versions as
// an attribute of TOSA's own. Neither reads the other's. Text has the later one, which other
// projects' tools need.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lazuli {

enum class TosaSpelling : uint8_t { OfOurMlir, OfLaterMlir };

/// For ops in the generic syntax. Empty if nothing needs to change.
std::optional<std::string> respellTosa(std::string_view text, TosaSpelling wanted);

}  // namespace lazuli
