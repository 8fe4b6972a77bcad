#include "bindings/user_line.h"

#include <c10/util/flat_hash_map.h>
#include <pybind11/pybind11.h>

#include <algorithm>

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

std::vector<std::string> frameworkFolders, installedFolders;

struct File {
  std::string path;
  bool isFramework, isInstalled;
};

/// Python's lock guards this.
const File& fileNamed(PyObject* name) {
  static auto& files = *new ska::flat_hash_map<PyObject*, const File*>;
  if (auto known = files.find(name); known != files.end()) return *known->second;
  // The reference keeps the address from being used again.
  auto path = py::handle(name).inc_ref().attr("encode")("utf-8", "replace").cast<std::string>();
  auto isIn = [&](const std::vector<std::string>& folders) {
    return std::ranges::any_of(folders,
                               [&](const auto& folder) { return path.starts_with(folder); });
  };
  return *(files[name] = new File{path, isIn(frameworkFolders), isIn(installedFolders)});
}

}  // namespace

void setLibraryFolders(std::vector<std::string> framework, std::vector<std::string> installed) {
  frameworkFolders = std::move(framework);
  installedFolders = std::move(installed);
}

Site findSite() {
  if (!Py_IsInitialized() || !PyGILState_GetThisThreadState()) return {};
  py::gil_scoped_acquire python;
  Site site;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame && !site.script.file) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    PyCodeObject* code = PyFrame_GetCode(raw);
    const File& file = fileNamed(code->co_filename);
    Py_DECREF(code);
    if (!file.isFramework && (!site.caller.file || !file.isInstalled)) {
      SourceLine here{file.path.c_str(), PyFrame_GetLineNumber(raw)};
      if (!site.caller.file) site.caller = here;
      if (!file.isInstalled) site.script = here;
    }
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return site;
}

Site siteOf(const py::str& path, int line) {
  if (py::len(path) == 0) return findSite();
  const File& file = fileNamed(py::module_::import("sys").attr("intern")(path).ptr());
  SourceLine here{file.path.c_str(), line};
  return {here, file.isInstalled ? findSite().script : here};
}

}  // namespace lazuli::bindings
