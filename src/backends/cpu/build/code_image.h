#pragma once

#include <map>

#include "backends/cpu/codegen/kernel_compiler.h"
#include "runtime/file/description.h"

namespace lazuli::cpu {

/// Links kernels for any processor into one piece of code, which needs no linker to load.
class CodeImage {
 public:
  explicit CodeImage(runtime::InstructionSet isa);

  /// Where the kernel begins. Each is there once.
  int64_t add(const LoopNest& nest);
  const runtime::file::Code& code() const { return code_; }

 private:
  int64_t link(const llvm::MemoryBuffer& object);
  int64_t append(std::span<const std::byte> bytes, size_t alignment);
  /// Of code that jumps to a function of the C library.
  int64_t stubOf(const std::string& name);

  KernelCompiler compiler_;
  runtime::file::Code code_;
  std::map<Hash, int64_t> kernels_;
};

}  // namespace lazuli::cpu
