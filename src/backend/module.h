#pragma once

#include <functional>
#include <memory>
#include <string>

namespace mlir {
class DialectRegistry;
class ModuleOp;
class OpPassManager;
}  // namespace mlir

namespace lazuli {

/// The dialects in which Lazuli's graphs are written.
void registerDialects(mlir::DialectRegistry& registry);

/// An MLIR module with a context of its own, so that nothing of it outlives it.
class Module {
 public:
  Module();
  explicit Module(const std::string& text);
  ~Module();

  mlir::ModuleOp op() const;
  std::string text(bool withLocations) const;
  /// Runs the passes that `populate` adds. Throws `Error` with their diagnostics if one fails.
  void transform(const std::function<void(mlir::OpPassManager&)>& populate);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lazuli
