#pragma once

#include <string>
#include <vector>

#include "backend/trace.h"

namespace lazuli::bindings {

/// Frames in files under these folders are not the user's.
void setLibraryFolders(std::vector<std::string> folders);

/// The innermost line of the user's Python code on this thread.
SourceLine findUserLine();

}  // namespace lazuli::bindings
