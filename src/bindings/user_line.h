#pragma once

#include <pybind11/pytypes.h>

#include <string>
#include <vector>

#include "observe/events.h"

namespace lazuli::bindings {

/// `framework` has the folders of PyTorch and Lazuli, and `installed` those of all packages.
void setLibraryFolders(std::vector<std::string> framework, std::vector<std::string> installed);

/// Where this thread is in Python.
Site findSite();
/// For an op that was traced earlier, at this line. The path is empty if unknown.
Site siteOf(const pybind11::str& path, int line);

}  // namespace lazuli::bindings
