#pragma once

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/Location.h>

#include <format>

namespace lazuli {

/// `file:line` and then `after`, or nothing if the line is not known.
inline std::string lineOf(mlir::Location location, const char* after = "") {
  auto at = location->findInstanceOf<mlir::FileLineColLoc>();
  return at && at.getFilename() != "-"
             ? std::format("{}:{}{}", at.getFilename().str(), at.getLine(), after)
             : "";
}

/// The same and a colon, without the file's folder, which a saved module must not give away.
inline std::string shortLineOf(mlir::Location location) {
  std::string line = lineOf(location, ": ");
  return line.substr(line.rfind('/') + 1);
}

/// Those of the op that a primitive came from, and of that op's FX node.
inline std::vector<std::string> namesIn(mlir::Location location) {
  std::vector<std::string> names;
  location->walk([&](mlir::Location part) {
    if (auto named = mlir::dyn_cast<mlir::NameLoc>(part)) names.push_back(named.getName().str());
    return mlir::WalkResult::advance();
  });
  return names;
}

}  // namespace lazuli
