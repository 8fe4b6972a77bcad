#include <ATen/Parallel.h>
#include <pybind11/stl.h>

#include "backends/cpu/build/file_builder.h"
#include "backends/evaluator.h"
#include "bindings/bind.h"
#include "bindings/interpreter.h"
#include "bindings/tensors.h"
#include "engine/engine.h"
#include "ir/module.h"
#include "support/isolated.h"
#include "targets/calls.h"
#include "targets/checks.h"
#include "targets/module_files.h"
#include "targets/printing.h"
#include "targets/signature.h"
#include "targets/weights.h"

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

using targets::Port;
using targets::Signature;

void raiseKeyboardInterrupt() {
  py::gil_scoped_acquire acquired;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
}

std::unique_ptr<Module> parse(std::string_view source, const std::string& name) {
  if (!name.empty()) {
    py::gil_scoped_release released;
    return targets::readModuleFile(source, name);
  }
  auto module = std::make_unique<Module>(targets::registerDialects);
  module->parse(source, name);
  return module;
}

std::unique_ptr<Module> lastGraph() {
  GraphCache::Run run = engine()->lastRun();
  if (!run.graph) return nullptr;
  std::unique_ptr<Module> module = parse(run.graph->text, "");
  substituteSymbols(*module, run.symbols);
  return module;
}

void attach(Module& module, unsigned argument, const std::string& name, py::handle given) {
  at::Tensor tensor = unwrap(given).contiguous();
  targets::attachWeight(
      module, argument, name,
      {dtypeOf(tensor), tensor.sizes().vec(), {std::shared_ptr<void>(), addressOf(tensor)}});
}

void lower(Module& module, const std::string& target, const ops::KeptOps& kept) {
  targets::exportTo(targets::targetNamed(target), module,
                    {.kept = kept, .evaluate = evaluatorOn(createCpuBackend(/*optimize=*/true))});
}

std::optional<py::bytes> textAttribute(const Module& module, const std::string& name) {
  return module.textAttribute(name);
}

std::unique_ptr<Module> withTextAttribute(const Module& module, const std::string& name,
                                          const std::optional<std::string>& text) {
  std::unique_ptr<Module> copy = module.clone();
  copy->setTextAttribute(name, text);
  return copy;
}

/// The signature, the text with the large constants as further arguments, those constants, and what
/// it calls that has no definition.
py::tuple takeApart(const Module& whole) {
  std::shared_ptr<Module> module = whole.clone();
  targets::splitOffChecks(*module);
  std::vector<std::string> undefined = targets::inlineCalls(*module);
  Signature signature(*module);
  py::list constants;
  for (const targets::Weight& weight : targets::detachWeights(module))
    constants.append(wrap(adopt(weight.data, weight.data.get(), weight.dtype, weight.shape,
                                evaluate(contiguousStrides(toShape(weight.shape)), {}))));
  return py::make_tuple(signature, targets::portableText(*module, /*withLocations=*/true),
                        constants, undefined);
}

using NamedFunction = std::tuple<std::string, const Module*, std::map<std::string, py::object>,
                                 std::map<std::string, std::string>>;

/// The weights are contiguous. `write` gets an offset and a view of bytes.
void buildFile(const std::vector<NamedFunction>& given, const std::string& processor,
               const py::function& write) {
  std::vector<cpu::FunctionToBuild> functions;
  for (const auto& [name, module, weights, states] : given) {
    cpu::FunctionToBuild& function = functions.emplace_back(name, module);
    function.states = states;
    for (const auto& [key, object] : weights) {
      at::Tensor tensor = unwrap(object);
      function.weights[key] = {
          dtypeOf(tensor), tensor.sizes().vec(), {std::shared_ptr<void>(), addressOf(tensor)}};
    }
  }
  cpu::buildFile(functions, processor, at::get_num_threads(),
                 [&](size_t offset, std::span<const std::byte> bytes) {
                   write(offset, py::memoryview::from_memory(bytes.data(), std::ssize(bytes)));
                 });
}

}  // namespace

void bindModules(py::module_& module) {
  checkForInterrupt = raiseKeyboardInterrupt;
  py::class_<Module>(module, "Ir")
      .def(py::init(&parse))
      .def("is_from_file", [](const Module& self) { return self.isFromFile; })
      .def("attach", attach)
      .def("lower", lower)
      .def("format", targets::formatOf)
      .def("attribute", textAttribute)
      .def("with_attribute", withTextAttribute)
      .def("target", [](const Module& self) { return targets::targetOf(self).name; })
      .def("text",
           [](const Module& self) {
             return py::bytes(targets::portableText(self, self.showsLocations()));
           })
      .def("bytecode", [](const Module& self) { return py::bytes(self.bytecode()); })
      .def("take_apart", takeApart)
      .def("checks", [](const Module& self) { return targets::splitOffChecks(*self.clone()); });
  py::class_<targets::Checks>(module, "Checks")
      .def(py::init<const Module&>())
      .def("raise_first",
           [](const targets::Checks& self, const Ints& culprits) { self.raise(culprits); });
  module.def("build_file", buildFile);
  module.def("last_graph", lastGraph, py::call_guard<py::gil_scoped_release>());
  py::class_<Port>(module, "Port")
      .def_property_readonly("dtype", [](const Port& port) { return toString(port.dtype); })
      .def_property_readonly("stored", [](const Port& port) { return toString(port.stored); })
      .def_readonly("shape", &Port::shape)
      .def_readonly("dim_names", &Port::dimNames)
      .def_readonly("dim_order", &Port::dimOrder)
      .def_readonly("is_flat", &Port::isFlat)
      .def_readonly("is_number", &Port::isNumber)
      .def_readonly("is_complex", &Port::isComplex)
      .def_readonly("is_key", &Port::isKey)
      .def_readonly("is_weight", &Port::isWeight)
      .def_readonly("name", &Port::name)
      .def_readonly("updates", &Port::updates);
  py::class_<Signature>(module, "Signature")
      .def_readonly("arguments", &Signature::arguments)
      .def_readonly("results", &Signature::results)
      .def("check_sizes", &Signature::checkSizes);
}

}  // namespace lazuli::bindings
