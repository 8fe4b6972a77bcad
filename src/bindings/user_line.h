#pragma once

#include <string>
#include <vector>

#include "backend/events.h"

namespace lazuli::bindings {

/// `framework` has the folders of PyTorch and Lazuli, and `installed` those of all packages.
void setLibraryFolders(std::vector<std::string> framework, std::vector<std::string> installed);

/// Where this thread is in Python.
Site findSite();

}  // namespace lazuli::bindings
