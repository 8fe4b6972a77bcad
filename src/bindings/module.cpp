// The extension `lazuli._C`.

#include "bindings/bind.h"
#include "observe/counters.h"

#include <ATen/Parallel.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <array>

#include "backends/disk_cache.h"
#include "bindings/interpreter.h"
#include "bindings/user_line.h"
#include "lazy/device.h"
#include "lazy/kernels.h"
#include "lazy/schemas.h"
#include "lazy/transfer.h"
#include "observe/op_log.h"
#include "ops/eager_variant.h"
#include "runtime/platform/host.h"
#include "runtime/platform/memory.h"
#include "runtime/platform/roofline.h"
#include "support/switches.h"

namespace py = pybind11;

namespace lazuli {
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

std::string schemaMismatch(const std::string& text) {
  c10::FunctionSchema schema = torch::jit::parseSchema(text);
  const ops::OpDefinition* definition = ops::findOp(c10::toString(schema.operator_name()));
  return definition ? lazy::mismatchOf(*definition, schema) : "it has no definition";
}

std::string text(SourceLine at) { return at.file ? std::format("{}:{}", at.file, at.line) : ""; }

py::list stopOpLog() {
  py::list rows;
  for (const auto& [use, total] : op_log::stop())
    rows.append(py::make_tuple(use.op, use.isFallback, text(use.site.script), text(use.site.caller),
                               total.calls, total.nanoseconds));
  return rows;
}

py::list events() {
  py::list rows;
  for (const auto& [event, count] : loggedEvents())
    rows.append(py::make_tuple(event.kind, event.cause, text(event.site.script),
                               text(event.site.caller), count));
  return rows;
}

py::list stopProfile() {
  py::list rows;
  for (const timeline::Interval& each : timeline::stop())
    rows.append(py::make_tuple(each.name, each.begin, each.end, each.isStep, each.detail, each.line,
                               each.operations, each.bytes));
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

/// For `torch.compile`, whose fallbacks are Python's to run.
void countFallback(const std::string& name, const py::str& file, int line, int64_t nanoseconds) {
  Site site = bindings::siteOf(file, line);
  logEvent({"fallback", name, site});
  op_log::add({name, true, site}, {1, nanoseconds});
  py::gil_scoped_release released;
  count(name);
}

c10::DataPtr takeBlock(size_t bytes) {
  auto* block = new runtime::Block(bytes);
  return {block->data(), block, [](void* own) { delete static_cast<runtime::Block*>(own); },
          c10::kCPU};
}

py::handle refusalType;

void raiseInPython(std::exception_ptr thrown) {
  // A message may quote a file that is not text.
  auto textOf = [](const Error& error) {
    return py::bytes(error.what()).attr("decode")("utf-8", "replace");
  };
  try {
    std::rethrow_exception(std::move(thrown));
  } catch (const Refusal& refusal) {
    py::object error = refusalType(textOf(refusal));
    py::list culprits;
    for (const std::string& culprit : refusal.culprits) culprits.append(py::bytes(culprit));
    error.attr("culprits") = culprits;
    py::set_error(refusalType, error);
  } catch (const CheckError& error) {
    py::set_error(error.aboutIndex ? PyExc_IndexError : PyExc_RuntimeError, textOf(error));
  } catch (const Error& error) {
    py::set_error(PyExc_RuntimeError, textOf(error));
  }
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  bindings::installInterpreter();
  module.def("install", [](std::vector<std::string> framework, std::vector<std::string> installed) {
    bindings::setLibraryFolders(std::move(framework), std::move(installed));
    lazy::install(bindings::findSite);
    lazy::takeReusedMemory = takeBlock;
    lazy::meetTorchao = [] {
      py::gil_scoped_acquire gil;
      return py::module_::import("lazuli._compat.torchao_patches").attr("install")().cast<bool>();
    };
  });
  module.def("intercept_new", interceptNew);
  module.def("is_switched_on", isSwitchedOn);
  module.def("set_eager_variant", [](bool fusesResizing, bool wrapsBounds) {
    ops::eagerVariant() = {fusesResizing, wrapsBounds};
  });
  module.def("events", events);
  module.def("clear_events", clearEvents);
  module.def("start_profile", timeline::start);
  module.def("stop_profile", stopProfile);
  module.def(
      "measure_limits",
      [] {
        runtime::Roofline limits =
            runtime::measureRoofline(runtime::hostMachine(at::get_num_threads()));
        return std::pair(limits.operationsPerSecond, limits.bytesPerSecond);
      },
      WithoutGil());
  module.def("cache_folder", cacheFolder);
  module.def("cached_files", cachedFiles);
  module.def("count_fallback", countFallback);
  module.def("start_op_log", op_log::start);
  module.def("logs_ops", op_log::isOn);
  module.def("log_op", [](const std::string& name, const py::str& file, int line) {
    op_log::add({name, false, bindings::siteOf(file, line)}, {1});
  });
  module.def("stop_op_log", stopOpLog);
  refusalType = py::exception<Refusal>(module, "Refusal", PyExc_RuntimeError).release();
  py::register_local_exception_translator(raiseInPython);
  bindings::bindRunners(module);
  bindings::bindModules(module);
  bindings::bindBackends(module);
  bindings::bindCapture(module);
  bindings::bindAutocast(module);
  module.def("signatures", signatures);
  module.def("schema_mismatch", schemaMismatch);
  module.def("instruction_set",
             [] { return runtime::kInstructionSetNames.at(int(runtime::hostInstructionSet())); });
}

}  // namespace lazuli
