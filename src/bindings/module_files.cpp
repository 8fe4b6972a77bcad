#include "bindings/module_files.h"

#include <llvm/Support/MemoryBufferRef.h>
#include <mlir/Bytecode/BytecodeReader.h>
#include <pybind11/pybind11.h>

#include "ir/source.h"
#include "support/limits.h"
#include "targets/printing.h"
#include "targets/signature.h"
#include "targets/target.h"
#include "targets/weights.h"

namespace lazuli::bindings {
namespace {

std::unique_ptr<Module> parsedModule(std::string_view source, const std::string& name) {
  auto module = std::make_unique<Module>(targets::registerDialects);
  module->parse(source, name);
  return module;
}

/// Does what the parent will do with the module before it calls it.
void rehearseLoading(const std::shared_ptr<Module>& module) {
  try {
    targets::targetOf(*module);
    targets::Signature signature(*module);
    targets::detachWeights(module);
    parsedModule(targets::portableText(*module, /*withLocations=*/true), "");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the parent comes to the same refusal
  }
}

void raiseKeyboardInterrupt() {
  pybind11::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

}  // namespace

std::unique_ptr<Module> readModuleFile(std::string_view source, const std::string& name) {
  // Only modules from files have work done in a child.
  [[maybe_unused]] static const auto installed = checkForInterrupt = raiseKeyboardInterrupt;
  pybind11::gil_scoped_release released;
  Isolation isolation = isolationForReading(source.size());
  // Damaged bytecode can make the reader go astray without a crash, so the parent never sees it.
  Answer rewritten = runIsolated(isolation, [&] {
    Answer answer;
    std::shared_ptr<Module> module = parsedModule(source, name);
    if (mlir::isBytecode({source, name}))
      module = parsedModule(answer.emplace_back(module->bytecode()), name);
    allowMoreMemory(isolation.bytes + kMostImpliedBytes);
    rehearseLoading(module);
    return answer;
  });
  std::unique_ptr<Module> module = parsedModule(rewritten.empty() ? source : rewritten[0], name);
  module->isFromFile = true;
  return module;
}

}  // namespace lazuli::bindings
