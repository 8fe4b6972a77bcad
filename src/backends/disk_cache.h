// Compiled kernels and executables, kept between processes. It only saves time, so no failure of it
// is an error.

#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "support/hash.h"

namespace llvm {
class MemoryBuffer;
}

namespace lazuli {

/// `LAZULI_CACHE_DIR`, or `lazuli` in the user's folder for caches. None if the user has no home.
std::optional<std::filesystem::path> cacheFolder();

/// The entries and their drafts, and none of the other files that the folder may hold.
std::vector<std::filesystem::path> cachedFiles();

/// Null if the entry is missing or damaged.
std::unique_ptr<llvm::MemoryBuffer> readCached(const Hash& key);
void writeCached(const Hash& key, const llvm::MemoryBuffer& object);

/// Differs between builds of Lazuli.
Hash buildIdentity();

}  // namespace lazuli
