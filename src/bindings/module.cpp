// The extension `lazuli._C`.

#include "backend/module.h"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>

#include "bindings/user_line.h"
#include "cpu/cpu_backend.h"
#include "lazy/device.h"

namespace py = pybind11;
using namespace lazuli;

namespace {

std::map<std::string, std::vector<std::string>> signatures() {
  constexpr std::array kKinds{"Tensor", "Scalar", "Key",    "Size",  "Number", "Int",
                              "Float",  "Bool",   "String", "DType", "Ignored"};
  std::map<std::string, std::vector<std::string>> result;
  for (const auto& [name, op] : ops::opTable())
    for (const ops::Parameter& parameter : op.parameters)
      result[name].push_back(std::format("{}{}{}", kKinds[parameter.kind],
                                         parameter.isList ? "[]" : "",
                                         parameter.isOptional ? "?" : ""));
  return result;
}

py::list events() {
  auto text = [](SourceLine at) { return at.file ? std::format("{}:{}", at.file, at.line) : ""; };
  py::list rows;
  for (const auto& [event, count] : loggedEvents())
    rows.append(py::make_tuple(event.kind, event.cause, text(event.site.script),
                               text(event.site.caller), count));
  return rows;
}

/// Lets `factory` make the instances of one built-in class, except where it returns None.
void interceptNew(const py::type& type, py::function factory) {
  auto* raw = reinterpret_cast<PyTypeObject*>(type.ptr());
  static newfunc original = raw->tp_new;
  static py::handle hook = factory.release();
  raw->tp_new = [](PyTypeObject* wanted, PyObject* arguments, PyObject* keywords) {
    PyObject* made = PyObject_Call(hook.ptr(), arguments, keywords);
    if (made != Py_None) return made;
    Py_DECREF(made);
    return original(wanted, arguments, keywords);
  };
}

std::optional<std::string> lastGraph() {
  std::shared_ptr<const std::string> text = lazy::lastGraph();
  return text ? std::optional(*text) : std::nullopt;
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  module.def("install", [](std::vector<std::string> framework, std::vector<std::string> installed) {
    bindings::setLibraryFolders(std::move(framework), std::move(installed));
    lazy::install(cpu::createBackend(/*optimize=*/true), bindings::findSite);
  });
  module.def("intercept_new", interceptNew);
  module.def("events", events);
  module.def("clear_events", clearEvents);
  module.def(
      "set_optimizing", [](bool optimize) { lazy::setBackend(cpu::createBackend(optimize)); },
      WithoutGil());
  module.def("last_graph", lastGraph, WithoutGil());
  module.def("without_locations",
             [](const std::string& text) { return Module(text).text(/*withLocations=*/false); });
  module.def("signatures", signatures);
}
