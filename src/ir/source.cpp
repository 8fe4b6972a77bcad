#include "ir/source.h"

#include <llvm/Support/ConvertUTF.h>
#include <llvm/Support/MemoryBuffer.h>
#include <mlir/Bytecode/BytecodeReader.h>

#include "ir/text_limits.h"
#include "ir/tosa_spelling.h"
#include "support/error.h"
#include "support/limits.h"

namespace lazuli {
namespace {

/// It ends in a null, as the lexer needs, and is aligned, as bytecode's weights need.
std::unique_ptr<llvm::MemoryBuffer> alignedCopy(llvm::StringRef source, const std::string& name) {
  auto buffer =
      llvm::WritableMemoryBuffer::getNewUninitMemBuffer(source.size(), name, llvm::Align(64));
  require(bool(buffer), "out of memory: cannot read {} bytes", source.size());
  llvm::copy(source, buffer->getBufferStart());
  return buffer;
}

}  // namespace

std::unique_ptr<llvm::MemoryBuffer> prepareSource(std::string_view source,
                                                  const std::string& name) {
  using namespace std::string_view_literals;
  if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);
  std::unique_ptr<llvm::MemoryBuffer> buffer = alignedCopy(source, name);
  llvm::ArrayRef bytes(buffer->getBufferStart(), buffer->getBufferSize());
  bool isUtf32 = source.starts_with("\xFF\xFE\0\0"sv) || source.starts_with("\0\0\xFE\xFF"sv);
  if (isUtf32 || llvm::hasUTF16ByteOrderMark(bytes)) {
    std::string text;
    require(isUtf32 ? llvm::convertUTF32ToUTF8String(bytes, text)
                    : llvm::convertUTF16ToUTF8String(bytes, text),
            "the text is not the UTF-{} that its byte-order mark announces", isUtf32 ? 32 : 16);
    buffer = alignedCopy(text, name);
  }
  if (mlir::isBytecode(*buffer)) return buffer;
  requireWithinLimits(std::string_view(buffer->getBuffer()));
  std::optional<std::string> respelled = respellTosa(buffer->getBuffer(), TosaSpelling::OfOurMlir);
  return respelled ? alignedCopy(*respelled, name) : std::move(buffer);
}

Isolation isolationForReading(size_t sourceBytes) {
  return {"reading the module",
          std::format("it is damaged, or nests more than {} deep", kDeepestNesting),
          mostSecondsToRead(sourceBytes), mostMemoryToRead(sourceBytes)};
}

}  // namespace lazuli
