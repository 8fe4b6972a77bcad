// Makes "lazy" another name for "cpu" in PyTorch's built-in functions for autocast.
//
// Dynamo and TorchScript know these functions by their identity and their hash. So each stays the
// object that it is, with its method table, and only gains an entry that Python calls first.

#include <ATen/autocast_mode.h>

#include "bindings/bind.h"
#include "support/error.h"

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

py::object cpuIfLazy(PyObject* argument) {
  bool isLazy =
      PyUnicode_Check(argument) && PyUnicode_CompareWithASCIIString(argument, "lazy") == 0;
  return isLazy ? py::str("cpu") : py::reinterpret_borrow<py::object>(argument);
}

PyObject* callWithCpu(PyObject* function, PyObject* const* given, size_t flagged, PyObject* names) {
  try {
    py::tuple arguments(PyVectorcall_NARGS(flagged));
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = cpuIfLazy(*given++);
    if (!names) return PyCFunction_Type.tp_call(function, arguments.ptr(), nullptr);
    py::dict keywords;
    for (py::handle name : py::handle(names)) keywords[name] = cpuIfLazy(*given++);
    return PyCFunction_Type.tp_call(function, arguments.ptr(), keywords.ptr());
  } catch (py::error_already_set& error) {
    error.restore();
    return nullptr;
  } catch (const std::exception&) {
    return PyErr_NoMemory();
  }
}

PyObject* switchWithCpu(PyObject* function, PyObject* const* given, size_t flagged,
                        PyObject* names) {
  PyObject* result = callWithCpu(function, given, flagged, names);
  // Lazy tensors carry this device's key; see `kAutocastKey`.
  at::autocast::set_autocast_enabled(at::kIPU, at::autocast::is_autocast_enabled(at::kCPU));
  return result;
}

void shareCpuAutocast(const py::handle& function, bool switches) {
  require(
      PyCFunction_Check(function.ptr()) && (PyCFunction_GET_FLAGS(function.ptr()) & METH_VARARGS),
      "{} is not PyTorch's built-in function", py::repr(function).cast<std::string>());
  reinterpret_cast<PyCFunctionObject*>(function.ptr())->vectorcall =
      switches ? switchWithCpu : callWithCpu;
}

}  // namespace

void bindAutocast(py::module_& module) {
  module.def("share_cpu_autocast", shareCpuAutocast, py::arg("function"), py::kw_only(),
             py::arg("switches"));
}

}  // namespace lazuli::bindings
