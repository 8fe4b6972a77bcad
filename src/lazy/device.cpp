// Registers Lazuli with Lazy Tensor Core.

#include "lazy/device.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/lazy/backend/backend_interface.h>
#include <torch/csrc/lazy/core/metrics.h>

#include "lazy/executor.h"
#include "lazy/kernels.h"
#include "lazy/placement.h"
#include "lazy/storage.h"
#include "observe/counters.h"

namespace lazuli::lazy {
namespace {

/// Takes the end of a step from LTC, whose own path hashes a graph without its wiring and cannot
/// recover from a run that fails.
struct StepExecutor : ltc::LazyGraphExecutor {
  void SyncLiveTensorsGraph(const ltc::BackendDevice*, c10::ArrayRef<std::string>, bool) override {
    noteSite();
    runPending(Cut::Step);
  }
  // A storage keeps its own account of whether it is pending.
  void RegisterTensor(std::shared_ptr<ltc::LazyTensor::Data>) override {}
  void UnregisterTensor(ltc::LazyTensor::Data*) override {}
};

struct DeviceType : ltc::BackendDeviceType {
  std::string toString() const override { return "Lazuli"; }
};

[[noreturn]] void refuse() {
  TORCH_CHECK_NOT_IMPLEMENTED(false,
                              "Lazuli does not use LTC's own lowering; see lazuli.last_graph()");
}

class LtcBackend : public ltc::BackendImplInterface {
 public:
  void PrepareToExit() const override {}
  void SetRngSeed(size_t) const override {}  // Keys come from PyTorch's CPU generator.
  std::shared_ptr<ltc::BackendDeviceType> GetDefaultDeviceType() const override { return type_; }
  void SetDefaultDeviceType(int8_t) override { refuse(); }
  int64_t GetDefaultDeviceOrdinal() const override { return currentOrdinal; }
  void SetDefaultDeviceOrdinal(int64_t ordinal) override {
    requireOrdinal(int(ordinal));
    currentOrdinal = int(ordinal);
  }
  at::DeviceType EagerFallbackDeviceType() const override { return at::kCPU; }
  std::vector<ltc::BackendDevice> GetBackendDevices() const override {
    std::vector<ltc::BackendDevice> devices;
    devices.reserve(engine()->deviceCount());
    for (int ordinal = 0; ordinal < engine()->deviceCount(); ++ordinal)
      devices.emplace_back(GetDefaultDeviceType(), ordinal);
    return devices;
  }
  ltc::BackendDevice GetBackendDevice(c10::Device device) const override {
    return {GetDefaultDeviceType(), ordinalOf(device)};
  }
  ltc::BackendDataPtr GetComputationDataFromNode(const ltc::Node* node) const override {
    return asData(node) ? asData(node)->data : nullptr;
  }

  // These serve the path that `StepExecutor` replaces.
  const ltc::IrBuilder* GetIrBuilder() const override { refuse(); }
  ltc::BackendDataPtr MakeComputationDataFromTensor(const at::Tensor&, const ltc::Shape&,
                                                    const ltc::BackendDevice&) const override {
    refuse();
  }
  ltc::BackendDataPtr MakeComputationDataFromScalar(const at::Scalar&,
                                                    const ltc::BackendDevice&) const override {
    refuse();
  }
  ltc::BackendDataPtr CreateDataPlaceholder(const ltc::BackendDevice&,
                                            const ltc::Shape&) const override {
    refuse();
  }
  at::Tensor MakeTensorFromComputationData(ltc::BackendDataPtr,
                                           std::optional<at::ScalarType>) const override {
    refuse();
  }
  std::unique_ptr<ltc::LoweringContext> CreateLoweringContext(
      const std::string&, ltc::BackendDevice, c10::ArrayRef<const ltc::Node*>,
      ltc::Util::EmissionMap) const override {
    refuse();
  }
  std::unique_ptr<ltc::LoweringContext> CreateLoweringContext(const std::string&,
                                                              ltc::BackendDevice) const override {
    refuse();
  }
  std::vector<std::string> GetCompilationDevices(const std::string&,
                                                 c10::ArrayRef<std::string>) const override {
    refuse();
  }
  std::vector<ltc::ComputationPtr> Compile(std::vector<ltc::ComputationPtr>) const override {
    refuse();
  }
  std::vector<ltc::BackendDataPtr> ExecuteComputation(ltc::ComputationPtr,
                                                      c10::ArrayRef<ltc::BackendDataPtr>,
                                                      const ltc::BackendDevice&) const override {
    refuse();
  }
  std::string GetComputationBackendText(ltc::ComputationPtr) const override { refuse(); }

 private:
  std::shared_ptr<ltc::BackendDeviceType> type_ = std::make_shared<DeviceType>();
};

/// Makes `"lazy"` mean the current device. Autograd runs lazy tensors on the calling thread, so it
/// is told of no device for which it would start a thread.
struct DeviceGuard : c10::impl::NoOpDeviceGuardImpl<c10::kLazy> {
  c10::Device getDevice() const override { return currentDevice(); }
  c10::Device exchangeDevice(c10::Device) const override { return getDevice(); }
  c10::DeviceIndex deviceCount() const noexcept override { return 0; }
};

void countInMetrics(const std::string& name, int64_t amount) {
  static auto& counters = *new std::unordered_map<std::string, ltc::Counter>;
  auto lock = graphLock();
  counters.try_emplace(name, name).first->second.AddValue(amount);
}

}  // namespace

void install(Site (*findSite)()) {
  TORCH_CHECK(!ltc::hasBackend(), "another backend already serves the lazy device");
  counterSink = countInMetrics;
  ltc::BackendRegistrar backendRegistrar(new LtcBackend);
  ltc::LazyGraphExecutor::Register(new StepExecutor);
  c10::impl::DeviceGuardImplRegistrar guardRegistrar(c10::kLazy, new DeviceGuard);
  c10::SetAllocator(c10::kLazy, Storage::allocator());
  registerKernels(findSite);
}

}  // namespace lazuli::lazy
