// Compiled kernels, kept between processes. It only saves time, so no failure of it is an error.

#pragma once

#include <filesystem>
#include <memory>

#include "support/hash.h"

namespace llvm {
class MemoryBuffer;
}

namespace lazuli::cpu {

/// `LAZULI_CACHE_DIR`, or `lazuli` in the user's folder for caches.
std::filesystem::path cacheFolder();

/// Null if the entry is missing or damaged.
std::unique_ptr<llvm::MemoryBuffer> readCached(const Hash& key);
void writeCached(const Hash& key, const llvm::MemoryBuffer& object);

/// Differs between builds of Lazuli.
Hash buildIdentity();

}  // namespace lazuli::cpu
