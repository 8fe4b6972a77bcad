#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include "bindings/bind.h"
#include "bindings/user_line.h"
#include "lazy/recorder.h"
#include "lazy/replay.h"

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

// A model has thousands of entries and containers, which are checked before each replay.

/// Whether each dictionary holds that very value for that key. A missing entry counts as None.
bool holdSameObjects(const py::list& dictionaries, const py::list& keys, const py::list& values) {
  for (size_t i = 0, count = values.size(); i < count; ++i) {
    PyObject* found = PyDict_GetItem(dictionaries[i].ptr(), keys[i].ptr());
    if ((found ? found : Py_None) != values[i].ptr()) return false;
  }
  return true;
}

bool haveLengths(const py::list& containers, const py::list& lengths) {
  for (size_t i = 0, count = lengths.size(); i < count; ++i)
    if (py::ssize_t(py::len(containers[i])) != PyLong_AsSsize_t(lengths[i].ptr())) return false;
  return true;
}

}  // namespace

void bindCapture(py::module_& module) {
  using lazy::Recorder, lazy::Recording, lazy::Replay;
  py::class_<Replay>(module, "Replay")
      .def("run_next_graph", &Replay::runNextGraph)
      .def("finish", &Replay::finish);
  py::class_<Recording, std::shared_ptr<Recording>>(module, "Recording")
      .def("accepts", &Replay::accepts)
      .def("begin", &Replay::begin);
  py::class_<Recorder>(module, "Recorder")
      .def(py::init<std::vector<at::Tensor>>())
      .def("let_next_upload_vary", &Recorder::letNextUploadVary)
      .def("graph_count", &Recorder::graphCount)
      .def("stop", &Recorder::stop)
      .def("finish", &Recorder::finish)
      .def("signature",
           [](const Recorder& self) {
             return std::pair(self.signature().high(), self.signature().low());
           })
      .def("objection", &Recorder::objection)
      .def("leaves_tensors", &Recorder::leavesTensors)
      .def("writes_or_returns", &Recorder::writesOrReturns)
      .def("recording", &Recorder::recording);
  module.def("hold_same_objects", &holdSameObjects);
  module.def("have_lengths", &haveLengths);
  module.def("log_traced_capture",
             [](const std::string& cause) { logEvent({"capture", cause, findSite()}); });
}

}  // namespace lazuli::bindings
