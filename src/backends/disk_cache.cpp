#include "backends/disk_cache.h"

#include <dlfcn.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Regex.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <format>

namespace lazuli {
namespace {

constexpr uint64_t kMostCachedBytes = 256 << 20, kMostCachedFiles = 40'000;
constexpr time_t kSecondsKeptUnused = time_t{30} * 24 * 3600, kSecondsBetweenPrunings = 60;

std::string entryPath(const std::filesystem::path& folder, const Hash& key) {
  return folder / std::format("llvmcache-{:016x}{:016x}", key.high(), key.low());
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

/// A relative one would put the cache into whichever folder the program runs in.
bool isAbsoluteFolder(const char* path) { return path && *path == '/'; }

std::optional<std::filesystem::path> homeFolder() {
  if (const char* home = std::getenv("HOME"); isAbsoluteFolder(home)) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  if (found && isAbsoluteFolder(found->pw_dir)) return found->pw_dir;
  return std::nullopt;
}

/// Keeps the entries that were used last, as far as the limits allow.
void pruneEntries() {
  static std::atomic<time_t> lastPruning = 0;
  time_t now = std::time(nullptr);
  if (now - lastPruning < kSecondsBetweenPrunings) return;
  lastPruning = now;

  struct Entry {
    time_t lastUse;
    uint64_t size;
    std::filesystem::path path;
  };
  std::vector<Entry> entries;
  for (std::filesystem::path& path : cachedFiles())
    if (struct stat status{}; stat(path.c_str(), &status) == 0)
      entries.push_back({std::max(status.st_atime, status.st_mtime),
                         static_cast<uint64_t>(status.st_size), std::move(path)});
  std::ranges::sort(entries, std::greater(), &Entry::lastUse);
  uint64_t bytes = 0, files = 0;
  for (const Entry& entry : entries) {
    bytes += entry.size;
    ++files;
    if (bytes > kMostCachedBytes || files > kMostCachedFiles ||
        now - entry.lastUse > kSecondsKeptUnused)
      unlink(entry.path.c_str());
  }
}

}  // namespace

std::optional<std::filesystem::path> cacheFolder() {
  if (const char* given = std::getenv("LAZULI_CACHE_DIR"); given && *given) return given;
  if (const char* caches = std::getenv("XDG_CACHE_HOME"); isAbsoluteFolder(caches))
    return std::filesystem::path(caches) / "lazuli";
  if (auto home = homeFolder()) return *home / ".cache" / "lazuli";
  return std::nullopt;
}

std::vector<std::filesystem::path> cachedFiles() {
  auto folder = cacheFolder();
  if (!folder) return {};
  llvm::Regex ours("^llvmcache-[0-9a-f]{32}(-[0-9A-Za-z]{6})?$");
  std::vector<std::filesystem::path> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(*folder, error), end; !error && entry != end;
       entry.increment(error))
    if (std::error_code gone; ours.match(entry->path().filename().native()) &&
                              !entry->is_symlink(gone) && entry->is_regular_file(gone))
      files.push_back(entry->path());
  return files;
}

std::unique_ptr<llvm::MemoryBuffer> readCached(const Hash& key) {
  auto folder = cacheFolder();
  if (!folder || !isPrivate(*folder)) return nullptr;
  auto file = llvm::MemoryBuffer::getFile(entryPath(*folder, key), /*IsText=*/false,
                                          /*RequiresNullTerminator=*/false, /*IsVolatile=*/true);
  size_t tail = checksum(key, "").size();
  if (!file || (*file)->getBufferSize() < tail) return nullptr;
  llvm::StringRef entry = (*file)->getBuffer(), object = entry.drop_back(tail);
  if (!entry.ends_with(checksum(key, object))) return nullptr;
  return llvm::MemoryBuffer::getMemBufferCopy(object);
}

void writeCached(const Hash& key, const llvm::MemoryBuffer& object) {
  auto folder = cacheFolder();
  if (!folder ||
      llvm::sys::fs::create_directories(folder->native(), true, llvm::sys::fs::owner_all) ||
      !isPrivate(*folder))
    return;
  // Written under another name and then renamed, so a reader sees all of it or nothing.
  std::string entry = object.getBuffer().str() + checksum(key, object.getBuffer()),
              partial = entryPath(*folder, key) + "-XXXXXX";
  int file = mkstemp(partial.data());
  if (file < 0) return;
  bool isWhole = write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (close(file) != 0 || !isWhole || rename(partial.c_str(), entryPath(*folder, key).c_str()) != 0)
    unlink(partial.c_str());
  pruneEntries();
}

Hash buildIdentity() {
  Dl_info library{};
  struct stat status{};
  dladdr(&kMostCachedBytes, &library);
  stat(library.dli_fname, &status);
  return Hash().add(status.st_size).add(status.st_mtim.tv_sec).add(status.st_mtim.tv_nsec);
}

}  // namespace lazuli
