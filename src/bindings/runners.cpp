#include <pybind11/stl.h>
#include <torch/csrc/autograd/python_variable.h>

#include "backends/serial_backend.h"
#include "bindings/bind.h"
#include "bindings/interpreter.h"
#include "bindings/overlaps.h"
#include "bindings/shared_device.h"
#include "bindings/tensors.h"
#include "bindings/user_line.h"
#include "bindings/weight_buffers.h"
#include "engine/engine.h"
#include "engine/graph_lock.h"
#include "lazy/kernels.h"
#include "targets/check/function.h"
#include "targets/target.h"

namespace py = pybind11;

namespace lazuli::bindings {
namespace {

/// Modules run on the CPU whatever the backend is, and are not the last graph.
GraphCache& cacheForModules() {
  static auto& cache = *new GraphCache(createCpuBackend(/*optimize=*/true));
  return cache;
}

/// A graph that runs on the memory of PyTorch's tensors.
class TensorGraph {
 public:
  TensorGraph(const std::string& text, bool isStableHlo, bool isModule,
              std::vector<bool> areWeights, std::vector<bool> areSpent, const std::string& device)
      : graph_(text, isStableHlo ? targets::createReadStableHlo : nullptr),
        isModule_(isModule),
        areWeights_(std::move(areWeights)),
        areSpent_(std::move(areSpent)),
        device_(device) {}

  /// The new value of an argument is None if it has been written in place. Spent arguments may be
  /// taken out of the list, unless the graph is refused.
  py::list run(const py::list& given) const {
    require(given.size() == graph_.updatedBy().size(), "the graph takes {} arguments, not {}",
            graph_.updatedBy().size(), given.size());
    std::vector<at::Tensor> tensors(given.size()), results;
    std::vector<TextArgument> arguments(given.size());
    GraphCache& cache = isModule_ ? cacheForModules() : *engine();
    const c10::DeviceType sharedType = sharedTypeOf(cache.backend()).value_or(c10::kCPU);
    for (size_t i = 0; i < given.size(); ++i) {
      if (py::isinstance<py::float_>(given[i]))
        arguments[i] = given[i].cast<double>();
      else if (py::isinstance<py::int_>(given[i]))
        arguments[i] = given[i].cast<int64_t>();
      else
        tensors[i] = unwrap(given[i], sharedType);
    }
    std::optional<c10::Device> shared = sharedDeviceFor(cache.backend(), tensors, device_);
    std::vector<Loan> loans = shared ? std::vector<Loan>(tensors.size()) : takeOver(given, tensors);
    Site site = findSite();
    try {
      if (!isModule_) requireOutsideBackend();
      runUnlocked([&] { results = run(cache, shared, tensors, loans, arguments, site); });
    } catch (...) {
      for (size_t i = 0; i < loans.size(); ++i)
        if (Owner owner = loans[i].watch.lock()) given[i] = wrap(aliasOf(tensors[i], owner));
      throw;
    }
    py::list list;
    for (const at::Tensor& result : results) list.append(wrap(result));
    return list;
  }

 private:
  struct Loan {
    bool isShared = false;  ///< It or another argument is written, and their memory overlaps.
    Owner owner;
    Owner::weak_type watch;
  };

  static at::Tensor aliasOf(const at::Tensor& tensor, Owner owner) {
    return adopt(std::move(owner), addressOf(tensor), dtypeOf(tensor), tensor.sizes().vec(),
                 tensor.strides().vec());
  }

  /// Drops the spent tensors that an earlier graph made, and keeps their memory by its owner, which
  /// the run can let go of without Python.
  std::vector<Loan> takeOver(const py::list& given, std::vector<at::Tensor>& tensors) const {
    std::vector<size_t> written;
    for (size_t i = 0; i < tensors.size(); ++i)
      if (graph_.updatedBy()[i] >= 0) written.push_back(i);
    std::vector<Loan> loans(tensors.size());
    for (auto [first, second] : overlaps(tensors, written))
      loans[first].isShared = loans[second].isShared = true;
    constexpr size_t kWorthFreeing = 64 << 10;
    for (size_t i = 0; i < tensors.size(); ++i) {
      at::Tensor& tensor = tensors[i];
      Loan& loan = loans[i];
      if (!tensor.defined()) continue;
      if (!areSpent_.at(i) || tensor.nbytes() < kWorthFreeing || !fillsStorage(tensor)) continue;
      loan.watch = loan.owner = ownerOf(tensor);
      if (!loan.owner) continue;
      tensor = aliasOf(tensor, nullptr);
      given[i] = py::none();
    }
    return loans;
  }

  static bool fillsStorage(const at::Tensor& tensor) {
    return tensor.is_non_overlapping_and_dense() && tensor.storage_offset() == 0 &&
           tensor.nbytes() == tensor.storage().nbytes();
  }

  std::vector<at::Tensor> run(GraphCache& cache, std::optional<c10::Device> shared,
                              std::vector<at::Tensor>& tensors, std::vector<Loan>& loans,
                              std::vector<TextArgument>& arguments, const Site& site) const {
    int device = isModule_ ? 0 : shared && shared->has_index() ? shared->index() : currentOrdinal;
    requireOrdinal(device);
    forgetFreedWeights();
    for (size_t i = 0; i < tensors.size(); ++i)
      if (tensors[i].defined())
        arguments[i] = shared && (tensors[i].device() == shared || !tensors[i].is_cpu())
                           ? share(cache.backend(), device, *shared, tensors[i])
                           : lend(cache.backend(), device, tensors[i], i, loans[i]);
    if (shared) finishPyTorchsWork(*shared);
    std::vector<StoredTensor> stored =
        graph_.run(cache, device, arguments, [] { return lazy::drawKey({}); }, site);
    // It reads PyTorch's memory until it ends.
    cache.backend().synchronize();
    std::vector<bool> isInPlace(stored.size());
    for (size_t i = 0; i < tensors.size(); ++i)
      if (const auto* tensor = std::get_if<StoredTensor>(&arguments[i]);
          tensor && tensor->role.donatedTo >= 0) {
        std::byte* address = stored[tensor->role.donatedTo].buffer->hostAddress();
        isInPlace[tensor->role.donatedTo] = address && address == addressOf(tensors[i]);
      }
    std::vector<at::Tensor> results;
    for (size_t i = 0; i < stored.size(); ++i)
      results.push_back(isInPlace[i] ? at::Tensor() : toTensor(stored[i], shared));
    return results;
  }

  /// The tensor without a buffer, and the memory for that.
  std::pair<StoredTensor, std::span<std::byte>> layOut(const at::Tensor& tensor) const {
    StoredTensor stored{nullptr, dtypeOf(tensor), tensor.sizes().vec()};
    const c10::Storage& storage = tensor.storage();
    std::span memory(addressOf(tensor), tensor.nbytes());
    if (tensor.numel() == 0 || fillsStorage(tensor) ||
        (tensor.is_non_overlapping_and_dense() && !graph_.seesStorage())) {
      stored.order =
          tensor.is_contiguous()
              ? range(0, tensor.dim())
              : denseOrder(toShape(stored.shape), toShape(tensor.strides().vec())).value();
    } else {
      memory = {const_cast<std::byte*>(static_cast<const std::byte*>(storage.data())),
                storage.nbytes()};
      stored.window = {int64_t(storage.nbytes() / tensor.itemsize()), tensor.storage_offset()};
      stored.window.insert(stored.window.end(), tensor.strides().begin(), tensor.strides().end());
    }
    return {std::move(stored), memory};
  }

  /// If it cannot be used where it is, a copy takes the place of `tensor`.
  StoredTensor share(Backend& backend, int ordinal, c10::Device device, at::Tensor& tensor) const {
    auto [stored, memory] = layOut(tensor);
    if (tensor.device() != device || !isAlignedForSharing(memory.data())) {
      at::Tensor bytes =
          adopt(nullptr, memory.data(), DType::UInt8, {std::ssize(memory)}, {1}, tensor.device());
      tensor = bytes.to(device, at::kByte, /*non_blocking=*/false, /*copy=*/true);
      memory = {addressOf(tensor), memory.size()};
    }
    stored.buffer = backend.share(ordinal, memory);
    return stored;
  }

  StoredTensor lend(Backend& backend, int device, const at::Tensor& tensor, size_t number,
                    Loan& loan) const {
    auto [stored, memory] = layOut(tensor);
    int64_t update = graph_.updatedBy()[number];
    // `as_strided` may reach beyond an argument's own range.
    if (update >= 0 && !loan.isShared && !graph_.seesStorage() && stored.window.empty() &&
        !isModule_) {
      memory = {static_cast<std::byte*>(tensor.mutable_data_ptr()), memory.size()};
      stored.role.donatedTo = int(update);
    }
    if (update < 0 && areWeights_.at(number))
      stored.buffer = weightBuffer(backend, device, tensor.storage(), memory);
    stored.role.stable = bool(stored.buffer);
    stored.role.spent = areSpent_.at(number);
    if (!stored.buffer) stored.buffer = backend.borrow(device, memory, loan.owner);
    // Otherwise the memory must outlast a refusal.
    if (loan.owner && stored.buffer->hostAddress() == memory.data()) loan.owner = nullptr;
    return stored;
  }

  TextGraph graph_;
  bool isModule_;
  std::vector<bool> areWeights_, areSpent_;
  /// Where its results belong.
  c10::Device device_;
};

py::list callUpstream(const upstream::Function& function, const py::list& given) {
  std::vector<at::Tensor> tensors, results;
  std::vector<upstream::MemRef> views;
  for (py::handle argument : given) {
    const at::Tensor& tensor = tensors.emplace_back(unwrap(argument).contiguous());
    views.push_back({addressOf(tensor), tensor.sizes().vec()});
  }
  {
    py::gil_scoped_release released;
    function.call(views, [&](const upstream::MemRef& view, DType dtype) {
      results.push_back(adopt(nullptr, view.data, dtype, view.shape, view.strides)
                            .clone(at::MemoryFormat::Contiguous));
    });
  }
  py::list list;
  for (const at::Tensor& result : results) list.append(wrap(result));
  return list;
}

}  // namespace

void bindRunners(py::module_& module) {
  module.def("overlaps", [](const py::list& given, const std::vector<size_t>& written) {
    std::vector<at::Tensor> tensors;
    for (py::handle each : given)
      tensors.push_back(THPVariable_Check(each.ptr()) ? THPVariable_Unpack(each.ptr())
                                                      : at::Tensor());
    return overlaps(tensors, written);
  });
  py::class_<TensorGraph>(module, "Graph")
      .def(py::init<const std::string&, bool, bool, std::vector<bool>, std::vector<bool>,
                    const std::string&>(),
           py::arg("text"), py::kw_only(), py::arg("is_stablehlo"), py::arg("is_module"),
           py::arg("are_weights"), py::arg("are_spent"), py::arg("device") = "cpu")
      .def("__call__", [](const TensorGraph& graph, const py::list& arguments) {
        return graph.run(arguments);
      });
  py::class_<upstream::Function>(module, "UpstreamFunction")
      .def(py::init<const std::string&, bool>(), py::arg("text"), py::kw_only(),
           py::arg("is_from_file"), py::call_guard<py::gil_scoped_release>())
      .def("__call__", callUpstream);
}

}  // namespace lazuli::bindings
