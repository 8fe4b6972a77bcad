#include "bindings/python_backend.h"

#include "backends/exporting_backend.h"
#include "bindings/interpreter.h"
#include "bindings/tensors.h"

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

/// Python's exceptions cannot pass through PyTorch's frames, so they go on as text.
auto withPython(const auto& call) {
  py::gil_scoped_acquire held;
  try {
    return call();
  } catch (py::error_already_set& error) {
    if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    fail("the backend failed: {}", error.what());
  }
}

class PythonExecutable : public Executable {
 public:
  PythonExecutable(py::object function, Backend& memory)
      : function_(std::move(function)), memory_(memory) {}
  ~PythonExecutable() override {
    PyGILState_STATE state = PyGILState_Ensure();
    function_.release().dec_ref();
    PyGILState_Release(state);
  }

  std::vector<BufferPtr> run(int device, std::span<const Argument> arguments,
                             std::span<const int64_t> /*symbols*/) override {
    return withPython([&] {
      py::list given;
      for (const Argument& argument : arguments)
        given.append(std::visit([](const auto& value) { return toPython(value); }, argument));
      std::vector<BufferPtr> results;
      for (py::handle result : py::list(function_(given))) {
        at::Tensor bytes = unwrap(result);
        results.push_back(memory_.upload(device, {addressOf(bytes), bytes.nbytes()}));
      }
      return results;
    });
  }

 private:
  static py::object toPython(const BufferPtr& buffer) {
    return wrap(adopt(buffer, buffer->hostAddress(), DType::UInt8, {int64_t(buffer->size())}, {1}));
  }
  static py::object toPython(int64_t number) { return py::int_(number); }
  static py::object toPython(double number) { return py::float_(number); }

  py::object function_;
  Backend& memory_;
};

class PythonBackend : public Backend {
 public:
  PythonBackend(std::string target, py::function prepare,
                std::set<std::string, std::less<>> declined)
      : target_(std::move(target)), prepare_(std::move(prepare)), declined_(std::move(declined)) {}

  std::string_view target() const override { return target_; }
  bool declines(std::string_view opName) const override { return declined_.contains(opName); }

  BufferPtr upload(int device, std::span<const std::byte> source) override {
    return memory_->upload(device, source);
  }

  std::unique_ptr<Executable> compile(Program& program, std::span<const ArgumentRole>) override {
    std::unique_ptr<Module> module = static_cast<ExportedProgram&>(program).module.clone();
    return withPython(
        [&] { return std::make_unique<PythonExecutable>(prepare_(std::move(module)), *memory_); });
  }

 private:
  std::string target_;
  py::function prepare_;
  std::set<std::string, std::less<>> declined_;
  std::unique_ptr<Backend> memory_ = createCpuBackend(/*optimize=*/false);
};

}  // namespace

std::unique_ptr<Backend> createPythonBackend(std::string target, py::function prepare,
                                             std::set<std::string, std::less<>> declined) {
  return std::make_unique<PythonBackend>(std::move(target), std::move(prepare),
                                         std::move(declined));
}

}  // namespace lazuli::bindings
