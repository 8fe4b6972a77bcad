#include "backends/cpu/build/code_image.h"

#include <llvm/ExecutionEngine/JITLink/ELF.h>
#include <llvm/ExecutionEngine/JITLink/aarch64.h>
#include <llvm/ExecutionEngine/JITLink/x86_64.h>
#include <llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "ir/llvm_error.h"
#include "runtime/file/imports.h"

namespace lazuli::cpu {
namespace {

namespace jitlink = llvm::jitlink;
using runtime::InstructionSet;

/// More than `findImport` knows.
constexpr size_t kMostImports = 64;

std::unique_ptr<llvm::TargetMachine> targetFor(InstructionSet isa) {
  [[maybe_unused]] static const bool areRegistered = [] {
    LLVMInitializeX86TargetInfo(), LLVMInitializeAArch64TargetInfo();
    LLVMInitializeX86Target(), LLVMInitializeAArch64Target();
    LLVMInitializeX86TargetMC(), LLVMInitializeAArch64TargetMC();
    LLVMInitializeX86AsmPrinter(), LLVMInitializeAArch64AsmPrinter();
    return true;
  }();
  const bool isArm = isa == InstructionSet::Neon;
  llvm::orc::JITTargetMachineBuilder builder(
      llvm::Triple(isArm ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu"));
  builder.setCPU(isArm ? "generic" : isa == InstructionSet::Avx2 ? "x86-64-v3" : "x86-64-v4");
  builder.setRelocationModel(llvm::Reloc::PIC_).setCodeModel(llvm::CodeModel::Small);
  return check(builder.createTargetMachine());
}

/// Jumps to the address that is stored `distance` bytes from its own start.
std::array<uint32_t, 2> stubFor(InstructionSet isa, int64_t distance) {
  if (isa == InstructionSet::Neon) {
    constexpr uint32_t kLoadX16 = 0x58000010, kBranchToX16 = 0xd61f0200;
    return {kLoadX16 | uint32_t(distance / 4 & 0x7ffff) << 5, kBranchToX16};
  }
  constexpr uint32_t kNopAndJump = 0x25ff9066;
  return {kNopAndJump, uint32_t(distance - 8)};
}

}  // namespace

/// It begins with room for the imports' addresses, and then a stub for each.
CodeImage::CodeImage(InstructionSet isa) : compiler_(targetFor(isa)), code_{isa} {
  code_.image.resize(kMostImports * sizeof(uint64_t));
  const auto stub = stubFor(isa, -std::ssize(code_.image));
  for (size_t i = 0; i < kMostImports; ++i) append(std::as_bytes(std::span(stub)), 1);
}

int64_t CodeImage::add(const LoopNest& nest) {
  auto [known, isNew] = kernels_.try_emplace(nest.signature());
  if (isNew) known->second = link(*compiler_.objectOf(nest));
  return known->second;
}

int64_t CodeImage::append(std::span<const std::byte> bytes, size_t alignment) {
  const size_t start = llvm::alignTo(code_.image.size(), alignment);
  code_.image.resize(start);
  llvm::append_range(code_.image, bytes);
  return int64_t(start);
}

int64_t CodeImage::stubOf(const std::string& name) {
  require(runtime::file::findImport(name), "a kernel calls {}, which the runtime lacks", name);
  if (!llvm::is_contained(code_.imports, name)) code_.imports.push_back(name);
  const size_t number = llvm::find(code_.imports, name) - code_.imports.begin();
  return int64_t((kMostImports + number) * sizeof(uint64_t));
}

int64_t CodeImage::link(const llvm::MemoryBuffer& object) {
  std::unique_ptr<jitlink::LinkGraph> graph = check(jitlink::createLinkGraphFromELFObject(
      object.getMemBufferRef(), std::make_shared<llvm::orc::SymbolStringPool>()));
  std::vector<jitlink::Block*> blocks;
  for (jitlink::Section& section : graph->sections())
    if (section.getName().starts_with(".text") || section.getName().starts_with(".rodata"))
      llvm::append_range(blocks, section.blocks());
  // The graph has them in no order, and two builds should give the same file.
  llvm::sort(blocks, [](const jitlink::Block* a, const jitlink::Block* b) {
    return a->getSection().getOrdinal() < b->getSection().getOrdinal();
  });
  for (jitlink::Block* block : blocks)
    block->setAddress(llvm::orc::ExecutorAddr(
        append(std::as_bytes(std::span(block->getContent())), block->getAlignment())));
  for (jitlink::Block* block : blocks) {
    block->setMutableContent(
        {reinterpret_cast<char*>(&code_.image[block->getAddress().getValue()]), block->getSize()});
    for (jitlink::Edge& edge : block->edges()) {
      if (jitlink::Symbol& target = edge.getTarget(); target.isExternal())
        graph->makeAbsolute(target, llvm::orc::ExecutorAddr(stubOf((*target.getName()).str())));
      check(code_.isa == InstructionSet::Neon
                ? jitlink::aarch64::applyFixup(*graph, *block, edge, nullptr)
                : jitlink::x86_64::applyFixup(*graph, *block, edge, nullptr));
    }
  }
  jitlink::Symbol* entry = graph->findDefinedSymbolByName(graph->intern(KernelCompiler::kSymbol));
  return int64_t(entry->getAddress().getValue());
}

}  // namespace lazuli::cpu
