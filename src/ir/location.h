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

}  // namespace lazuli
