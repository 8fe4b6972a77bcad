#pragma once

#include <map>

#include "backends/pjrt/client.h"

namespace lazuli::pjrt {

using Loaded = std::shared_ptr<PJRT_LoadedExecutable>;

/// Has the plug-in compile each text once, for any of its devices.
class Compiler {
 public:
  explicit Compiler(const Client& client) : client_(client) {}

  /// It may be one that is still loaded, or come from the disk cache.
  Loaded compile(std::string text);

 private:
  Loaded readFromDisk(const Hash& key) const;
  void writeToDisk(const Hash& key, const Loaded& loaded) const;

  const Client& client_;
  std::map<Hash, Loaded::weak_type> loaded_;
};

}  // namespace lazuli::pjrt
