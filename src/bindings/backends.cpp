#include <ATen/Context.h>
#include <dlfcn.h>
#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>
#include <torch/csrc/utils/pybind.h>

#include "backends/early_return.h"
#include "backends/exporting_backend.h"
#include "backends/pjrt/pjrt_backend.h"
#include "backends/serial_backend.h"
#include "bindings/bind.h"
#include "bindings/interpreter.h"
#include "bindings/python_backend.h"
#include "engine/engine.h"
#include "engine/graph_lock.h"
#include "lazy/device.h"
#include "lazy/kernels.h"
#include "lazy/transfer.h"
#include "observe/counters.h"

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

struct LibraryHost : Host {
  void count(const std::string& name, int64_t amount) override { lazuli::count(name, amount); }
  std::unique_ptr<Backend> createCpuBackend() override {
    return bindings::createCpuBackend(/*optimize=*/true);
  }
};

GraphCache* withSerialCache(std::unique_ptr<Backend> backend, const ops::KeptOps& kept = {}) {
  int count = backend->deviceCount();
  require(count >= 1 && count <= INT8_MAX, "a backend must have 1 to 127 devices, not {}", count);
  return new GraphCache(takingPrim(serialized(std::move(backend)), kept), kept);
}

/// `torch.set_float32_matmul_precision` sets this one too.
bool mayRoundFloat32() {
  return at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
         at::Float32Precision::TF32;
}

GraphCache* loadBackend(const std::filesystem::path& path) {
  void* library = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail("cannot load the backend: {}", dlerror());
  if (dlsym(library, "GetPjrtApi"))
    return withSerialCache(pjrt::createBackend(std::filesystem::canonical(path), mayRoundFloat32));
  auto create = reinterpret_cast<Backend* (*)(Host&)>(dlsym(library, LAZULI_BACKEND_ENTRY));
  require(create,
          "{} is no PJRT plug-in, and has no LAZULI_BACKEND for this version of Lazuli; build it "
          "against this one",
          path.string());
  static auto& host = *new LibraryHost;
  return withSerialCache(std::unique_ptr<Backend>(create(host)));
}

}  // namespace

void bindBackends(py::module_& module) {
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  py::class_<GraphCache, std::unique_ptr<GraphCache, py::nodelete>>(module, "Backend")
      .def_static("cpu", [](bool optimize) { return new GraphCache(createCpuBackend(optimize)); })
      .def_static(
          "python",
          [](std::string target, py::function prepare, std::set<std::string, std::less<>> declined,
             const ops::KeptOps& kept) {
            return withSerialCache(
                createPythonBackend(std::move(target), std::move(prepare), std::move(declined)),
                kept);
          })
      .def_static("load", loadBackend, WithoutGil())
      .def("shared_device_type",
           [](const GraphCache& self) { return self.backend().sharedDeviceType(); })
      .def(
          "synchronize",
          [](const GraphCache& self) {
            requireOutsideBackend();
            runUnlocked([&] { self.backend().synchronize(); });
          },
          WithoutGil())
      .def("select", lazy::selectEngine, WithoutGil());
  module.def("backend_id", [] { return std::bit_cast<uintptr_t>(engine()); });
  module.def(
      "forget_graphs",
      [] {
        lazy::selectEngine(*engine());
        runUnlocked([] { engine()->forgetGraphs(); });
      },
      WithoutGil());
  module.def("count", [](const std::string& counter) { count(counter); });
  module.def("record_text", lazy::recordText, WithoutGil());
  module.def(
      "start_pending",
      [] {
        const EarlyReturn wanted;
        lazy::runPending(lazy::Cut::Collective);
      },
      WithoutGil());
  module.def(
      "lend", [](const at::Tensor& tensor) { return lazy::lend(tensor, lazy::Cut::Collective); },
      WithoutGil());
  module.def("device_count", [] { return engine()->deviceCount(); });
  module.def("current_device", [] { return currentOrdinal; });
  module.def("set_device", [](int ordinal) {
    requireOrdinal(ordinal);
    currentOrdinal = ordinal;
  });
}

}  // namespace lazuli::bindings
