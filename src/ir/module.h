#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

namespace mlir {
class DialectRegistry;
class ModuleOp;
class OpPassManager;
namespace func {
class FuncOp;
}
}  // namespace mlir

namespace lazuli {

/// The dialects in which Lazuli's graphs are written.
void registerDialects(mlir::DialectRegistry& registry);

/// An MLIR module with a context of its own, so that nothing of it outlives it.
class Module {
 public:
  /// The name of an inner module, which a target that cannot fail a run has for the checks.
  static constexpr const char* kChecks = "checks";
  /// The name of another, which a target that has no calls has for the definitions of kept ops.
  static constexpr const char* kDefinitions = "definitions";

  /// `moreDialects` adds to those of `registerDialects`.
  explicit Module(void (*moreDialects)(mlir::DialectRegistry&) = nullptr);
  ~Module();

  /// Replaces the contents by text or bytecode that holds one function and those that it calls.
  /// Errors mention `name`.
  void parse(std::string_view source, const std::string& name = "");
  /// A copy that shares the context, and so the weights.
  std::unique_ptr<Module> clone() const;

  mlir::ModuleOp op() const;
  mlir::func::FuncOp function() const;
  std::string text(bool withLocations) const;
  /// Whether the user has asked for them.
  bool showsLocations() const;
  std::string bytecode() const;

  std::optional<std::string> textAttribute(const std::string& name) const;
  /// Removes it if there is no text.
  void setTextAttribute(const std::string& name, const std::optional<std::string>& text);

  /// Runs the passes that `populate` adds. Throws `Refusal` with their diagnostics if one fails.
  void transform(const std::function<void(mlir::OpPassManager&)>& populate);

  /// Then it may be damaged in ways that no verifier sees.
  bool isFromFile = false;

 private:
  struct Context;
  struct Contents;
  explicit Module(std::shared_ptr<Context> context);

  std::shared_ptr<Context> context_;
  std::unique_ptr<Contents> contents_;
};

}  // namespace lazuli
