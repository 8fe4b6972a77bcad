#include "cpu/disk_cache.h"

#include <dlfcn.h>
#include <llvm/ADT/SmallString.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/raw_ostream.h>
#include <sys/stat.h>
#include <unistd.h>

#include <format>

namespace lazuli::cpu {
namespace {

constexpr uint64_t kMostCachedBytes = 256 << 20, kMostCachedFiles = 40'000;

/// LLVM prunes only files with this prefix.
std::string entryPath(const Hash& key) {
  return cacheFolder() / std::format("llvmcache-{:016x}{:016x}", key.high(), key.low());
}

/// Each entry ends in this.
std::string checksum(Hash key, std::string_view object) {
  return std::format("{:016x}", key.add(object).low());
}

/// The entries are code, so nobody else may be able to write them.
bool isPrivate(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         !(status.st_mode & (S_IWGRP | S_IWOTH));
}

}  // namespace

std::filesystem::path cacheFolder() {
  if (const char* given = std::getenv("LAZULI_CACHE_DIR"); given && *given) return given;
  llvm::SmallString<128> caches;
  llvm::sys::path::cache_directory(caches);
  return std::filesystem::path(caches.c_str()) / "lazuli";
}

std::unique_ptr<llvm::MemoryBuffer> readCached(const Hash& key) {
  if (!isPrivate(cacheFolder())) return nullptr;
  auto file = llvm::MemoryBuffer::getFile(entryPath(key), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false, /*IsVolatile=*/true);
  size_t tail = checksum(key, "").size();
  if (!file || (*file)->getBufferSize() < tail) return nullptr;
  llvm::StringRef entry = (*file)->getBuffer(), object = entry.drop_back(tail);
  if (!entry.ends_with(checksum(key, object))) return nullptr;
  return llvm::MemoryBuffer::getMemBufferCopy(object);
}

void writeCached(const Hash& key, const llvm::MemoryBuffer& object) {
  std::string folder = cacheFolder();
  if (llvm::sys::fs::create_directories(folder, true, llvm::sys::fs::owner_all) ||
      !isPrivate(folder))
    return;
  // Written under another name and then renamed, so a reader sees all of it or nothing.
  std::string entry = object.getBuffer().str() + checksum(key, object.getBuffer()),
              partial = entryPath(key) + "-XXXXXX";
  int file = mkstemp(partial.data());
  if (file < 0) return;
  bool isWhole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !isWhole || rename(partial.c_str(), entryPath(key).c_str()) != 0)
    unlink(partial.c_str());

  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::minutes(1);
  policy.Expiration = std::chrono::days(30);
  policy.MaxSizePercentageOfAvailableSpace = 0;
  policy.MaxSizeBytes = kMostCachedBytes;
  policy.MaxSizeFiles = kMostCachedFiles;
  llvm::pruneCache(folder, policy);
}

Hash buildIdentity() {
  Dl_info library{};
  struct stat status{};
  dladdr(&kMostCachedBytes, &library);
  stat(library.dli_fname, &status);
  return Hash().add(status.st_size).add(status.st_mtim.tv_sec).add(status.st_mtim.tv_nsec);
}

}  // namespace lazuli::cpu
