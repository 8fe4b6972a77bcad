// Reads MLIR text or bytecode, runs Lazuli's passes on it by name, and prints the result.

#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/SourceMgr.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/DialectRegistry.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/Pass.h>
#include <mlir/Pass/PassRegistry.h>
#include <mlir/Tools/mlir-opt/MlirOptMain.h>
#include <mlir/Transforms/Passes.h>

#include <csignal>

#include "ir/ir_limits.h"
#include "ir/module.h"
#include "ir/source.h"
#include "ops/lower.h"
#include "passes/passes.h"
#include "plan_export.h"
#include "support/error.h"
#include "targets/target.h"

namespace lazuli {
namespace {

namespace fs = llvm::sys::fs;

void registerPasses() {
  mlir::registerCanonicalizerPass();
  mlir::registerCSEPass();
  mlir::registerPass([] { return ops::createLowerTorchToPrim(); });
  mlir::registerPass(ops::createReturnMutations);
  mlir::registerPass(targets::createReadStableHlo);
  mlir::registerPass(passes::createInlineComposites);
  mlir::registerPass(passes::createSinkPadding);
  mlir::registerPass(passes::createHoistSlices);
  mlir::registerPass(createPrintPlan);
  for (const passes::Expansion* expansion : passes::allExpansions())
    mlir::registerPass([=] { return passes::create(*expansion); });
  for (const targets::Target* target : targets::kTargets)
    if (target->translate) mlir::registerPass([=] { return targets::createExport(*target); });
}

std::unique_ptr<llvm::MemoryBuffer> readInput(const std::string& path) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file) fail("cannot read {}: {}", path, file.getError().message());
  return prepareSource((*file)->getBuffer(), (*file)->getBufferIdentifier().str());
}

/// MLIR's driver has no place for this between its parser and its verifier. What does not parse is
/// left for the driver to report.
void requireModulesWithinLimits(llvm::StringRef source, llvm::StringRef splitMarker,
                                const mlir::DialectRegistry& registry) {
  llvm::SmallVector<llvm::StringRef> parts{source};
  if (!splitMarker.empty()) source.split(parts = {}, splitMarker);
  for (llvm::StringRef part : parts) {
    mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
    context.allowUnregisteredDialects();
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(prepareSource(part, ""), {});
    mlir::Block block;
    if (failed(parseSourceFile(sources, &block, {&context, /*verifyAfterParse=*/false}))) continue;
    for (mlir::Operation& op : block) requireWithinLimits(&op, part.size());
  }
}

/// A file is replaced only once its new contents are whole. Its links and its mode are kept.
void writeOutput(const std::string& path, llvm::StringRef contents) {
  auto requireDone = [&](std::error_code error) {
    require(!error, "cannot write {}: {}", path, error.message());
  };
  if (path == "-" || (fs::exists(path) && !fs::is_regular_file(path))) {
    std::error_code error;
    llvm::raw_fd_ostream stream(path, error);
    requireDone(error);
    (stream << contents).flush();
    error = stream.error();
    stream.clear_error();
    return requireDone(error);
  }
  llvm::SmallString<0> file;
  if (fs::real_path(path, file)) file = path;
  llvm::ErrorOr<fs::perms> mode = fs::getPermissions(file);
  requireDone(llvm::errorToErrorCode(llvm::writeToOutput(file, [&](llvm::raw_ostream& out) {
    auto& stream = static_cast<llvm::raw_fd_ostream&>(out);
    (stream << contents).flush();
    std::error_code error = stream.error();
    stream.clear_error();
    return llvm::errorCodeToError(error);
  })));
  if (mode) requireDone(fs::setPermissions(file, *mode));
}

/// False if MLIR has reported an error.
bool runDriver(int argc, char** argv) {
  registerPasses();
  mlir::DialectRegistry registry;
  registerDialects(registry);
  targets::registerDialects(registry);
  auto [input, output] =
      mlir::registerAndParseCLIOptions(argc, argv, "Lazuli's pass driver\n", registry);
  auto config = mlir::MlirOptMainConfig::createFromCLOptions();
  config.allowUnregisteredDialects(true);  // StableHLO is one
  if (config.shouldShowDialects() || config.shouldListPasses())
    return succeeded(
        MlirOptMain(llvm::outs(), llvm::MemoryBuffer::getMemBuffer(""), registry, config));
  require(output == "-" || !fs::is_regular_file(output) ||
              !fs::equivalent(input == "-" ? "/dev/stdin" : input, output),
          "the output {} is the input", output);

  std::unique_ptr<llvm::MemoryBuffer> source = readInput(input);
  runIsolated(isolationForReading(source->getBufferSize()), [&] {
    requireModulesWithinLimits(source->getBuffer(), config.inputSplitMarker(), registry);
    return Answer();
  });
  Isolation passes{"running the passes", "the module is damaged, or not what they take"};
  passes.keepsStderr = true;
  Answer result = runIsolated(passes, [&] {
    Answer answer(1);
    llvm::raw_string_ostream stream(answer[0]);
    if (failed(MlirOptMain(stream, std::move(source), registry, config))) answer.clear();
    return answer;
  });
  if (!result.empty()) writeOutput(output, result[0]);
  return !result.empty();
}

}  // namespace
}  // namespace lazuli

int main(int argc, char** argv) {
  // A write that fails is then an error like any other.
  for (int number : {SIGPIPE, SIGXFSZ}) std::signal(number, SIG_IGN);
  try {
    return lazuli::runDriver(argc, argv) ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    llvm::errs() << "lazuli-opt: " << error.what() << "\n";
    return EXIT_FAILURE;
  }
}
