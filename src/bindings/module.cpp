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

std::optional<std::string> lastGraph() {
  std::shared_ptr<const std::string> text = lazy::lastGraph();
  return text ? std::optional(*text) : std::nullopt;
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  module.def("install", [](std::vector<std::string> libraryFolders) {
    bindings::setLibraryFolders(std::move(libraryFolders));
    lazy::install(cpu::createBackend(/*optimize=*/true), bindings::findUserLine);
  });
  module.def(
      "set_optimizing", [](bool optimize) { lazy::setBackend(cpu::createBackend(optimize)); },
      WithoutGil());
  module.def("last_graph", lastGraph, WithoutGil());
  module.def("without_locations",
             [](const std::string& text) { return Module(text).text(/*withLocations=*/false); });
  module.def("signatures", signatures);
}
