#include "bindings/user_line.h"

#include <pybind11/pybind11.h>

#include <algorithm>
#include <set>

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

std::vector<std::string> libraryFolders;

/// The file's name in memory that lasts, or null if it is a library's. Python's lock guards this.
const char* userFile(PyObject* name) {
  static auto& files = *new std::set<std::string, std::less<>>;
  const char* utf8 = PyUnicode_AsUTF8(name);
  if (!utf8) {
    PyErr_Clear();
    return nullptr;
  }
  std::string_view path = utf8;
  if (std::ranges::any_of(libraryFolders,
                          [&](const std::string& folder) { return path.starts_with(folder); }))
    return nullptr;
  auto known = files.find(path);
  return (known == files.end() ? files.emplace(path).first : known)->c_str();
}

}  // namespace

void setLibraryFolders(std::vector<std::string> folders) { libraryFolders = std::move(folders); }

SourceLine findUserLine() {
  if (!Py_IsInitialized() || !PyGILState_GetThisThreadState()) return {};
  py::gil_scoped_acquire python;
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  while (frame) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    PyCodeObject* code = PyFrame_GetCode(raw);
    const char* file = userFile(code->co_filename);
    Py_DECREF(code);
    if (file) return {file, PyFrame_GetLineNumber(raw)};
    frame = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {};
}

}  // namespace lazuli::bindings
