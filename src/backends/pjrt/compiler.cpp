#include "backends/pjrt/compiler.h"

#include <llvm/Support/MemoryBuffer.h>

#include "backends/disk_cache.h"
#include "observe/counters.h"
#include "support/error.h"

namespace lazuli::pjrt {
namespace {

// Fields of a protocol buffer, all short enough for one byte of length.
std::string numberField(int field, char value) { return {char(field << 3), value}; }
std::string messageField(int field, const std::string& bytes) {
  return std::string{char(field << 3 | 2), char(bytes.size())} + bytes;
}

/// XLA's `CompileOptionsProto`. An empty one would abort the process.
std::string compileOptions(std::string_view platform) {
  constexpr int kBuildOptions = 3, kIsPortable = 4, kOverrides = 7;
  constexpr int kReplicas = 4, kPartitions = 5;
  constexpr int kKey = 1, kValue = 2, kBool = 2;
  std::string options =
      messageField(kBuildOptions, numberField(kReplicas, 1) + numberField(kPartitions, 1)) +
      numberField(kIsPortable, 1);
  // With these a maximum drops NaN, and a value that is rounded to 16 bits may keep its 32.
  std::vector switchedOff{"xla_cpu_enable_fast_min_max", "xla_gpu_enable_fast_min_max",
                          "xla_allow_excess_precision"};
  // It keeps a weight packed for as long as that has the same address, even after an update.
  if (platform == "cpu") switchedOff.push_back("xla_cpu_use_xnnpack");
  for (const char* name : switchedOff)
    options += messageField(kOverrides,
                            messageField(kKey, name) + messageField(kValue, numberField(kBool, 0)));
  return options;
}

}  // namespace

Loaded Compiler::compile(std::string text) {
  const std::string options = compileOptions(client_.platform());
  Hash key = Hash(client_.identity()).add(options).add(text.size()).add(text);
  std::erase_if(loaded_, [](const auto& entry) { return entry.second.expired(); });
  Loaded loaded = loaded_[key].lock();
  if (!loaded) loaded = readFromDisk(key);
  if (!loaded) {
    constexpr std::string_view kFormat = "mlir";
    const PJRT_Program program{.struct_size = PJRT_Program_STRUCT_SIZE,
                               .code = text.data(),
                               .code_size = text.size(),
                               .format = kFormat.data(),
                               .format_size = kFormat.size()};
    loaded = client_.own(LAZULI_PJRT(client_, Client_Compile, .client = client_.handle(),
                                     .program = &program, .compile_options = options.data(),
                                     .compile_options_size = options.size())
                             .executable);
    count("PluginCompile");
    writeToDisk(key, loaded);
  }
  loaded_[key] = loaded;
  return loaded;
}

Loaded Compiler::readFromDisk(const Hash& key) const try {
  std::unique_ptr<llvm::MemoryBuffer> saved = readCached(key);
  if (!saved) return nullptr;
  return client_.own(LAZULI_PJRT(client_, Executable_DeserializeAndLoad, .client = client_.handle(),
                                 .serialized_executable = saved->getBufferStart(),
                                 .serialized_executable_size = saved->getBufferSize())
                         .loaded_executable);
} catch (const Error&) {
  return nullptr;
}

void Compiler::writeToDisk(const Hash& key, const Loaded& loaded) const try {
  auto executable = client_.own(
      LAZULI_PJRT(client_, LoadedExecutable_GetExecutable, .loaded_executable = loaded.get())
          .executable);
  auto saved = LAZULI_PJRT(client_, Executable_Serialize, .executable = executable.get());
  std::unique_ptr<PJRT_SerializedExecutable, void (*)(PJRT_SerializedExecutable*)> owner(
      saved.serialized_executable, saved.serialized_executable_deleter);
  writeCached(key, *llvm::MemoryBuffer::getMemBuffer(
                       {saved.serialized_bytes, saved.serialized_bytes_size}, "",
                       /*RequiresNullTerminator=*/false));
} catch (const Error&) {
  count("UnsavedExecutables");  // a plug-in need not be able to save one
}

}  // namespace lazuli::pjrt
