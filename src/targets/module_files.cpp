#include "targets/module_files.h"

#include <llvm/Support/MemoryBufferRef.h>
#include <mlir/Bytecode/BytecodeReader.h>

#include "ir/source.h"
#include "support/limits.h"
#include "targets/calls.h"
#include "targets/printing.h"
#include "targets/signature.h"
#include "targets/target.h"
#include "targets/weights.h"

namespace lazuli::targets {
namespace {

std::unique_ptr<Module> parsedModule(std::string_view source, const std::string& name) {
  auto module = std::make_unique<Module>(targets::registerDialects);
  module->parse(source, name);
  return module;
}

/// Does what the parent will do with the module before it calls it.
void rehearseLoading(const std::shared_ptr<Module>& module) {
  try {
    targetOf(*module);
    inlineCalls(*module);
    Signature signature(*module);
    detachWeights(module);
    parsedModule(portableText(*module, /*withLocations=*/true), "");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the parent comes to the same refusal
  }
}

}  // namespace

std::unique_ptr<Module> readModuleFile(std::string_view source, const std::string& name) {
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

}  // namespace lazuli::targets
