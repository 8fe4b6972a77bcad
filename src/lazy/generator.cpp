// Random keys, and `torch.Generator("lazy")`.

#include <ATen/CPUGeneratorImpl.h>

#include "lazy/kernels.h"
#include "lazy/recorder.h"

namespace lazuli::lazy {
namespace {

/// A CPU generator that says that it is on the lazy device.
struct LazyGenerator : c10::GeneratorImpl {
  LazyGenerator(c10::Device device, at::Generator host)
      : GeneratorImpl(device, c10::DispatchKeySet(c10::DispatchKey::Lazy)), host(std::move(host)) {}

  void set_current_seed(uint64_t seed) override { host.set_current_seed(seed); }
  // PyTorch copies and pickles an offset for every device but the CPU. The state is all there is.
  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset == 0, "a lazy generator has no offset; use set_state");
  }
  uint64_t get_offset() const override { return 0; }
  uint64_t current_seed() const override { return host.current_seed(); }
  uint64_t seed() override { return host.seed(); }
  void set_state(const c10::TensorImpl& state) override {
    host.unsafeGetGeneratorImpl()->set_state(state);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host.unsafeGetGeneratorImpl()->get_state();
  }
  GeneratorImpl* clone_impl() const override { return new LazyGenerator(device(), host.clone()); }

  at::Generator host;
};

}  // namespace

at::Generator onHost(const at::Generator& generator) {
  const auto* lazy = dynamic_cast<LazyGenerator*>(generator.unsafeGetGeneratorImpl());
  return lazy ? lazy->host : generator;
}

int64_t drawKey(const std::optional<at::Generator>& generator) {
  auto* source = at::check_generator<at::CPUGeneratorImpl>(
      generator ? onHost(*generator) : at::detail::getDefaultCPUGenerator());
  std::unique_lock drawing(source->mutex_);
  int64_t key = int64_t(source->random64()) & engine()->keyMask();
  drawing.unlock();
  auto lock = graphLock();
  if (Recorder* recorder = Recorder::current())
    recorder->noteKey(key, source == at::detail::getDefaultCPUGenerator().unsafeGetGeneratorImpl());
  return key;
}

void registerGenerator() {
  library("lazuli").def("_generator", [](c10::Device device) {
    OnDevice placed(device);
    return at::make_generator<LazyGenerator>(currentDevice(), at::detail::createCPUGenerator());
  });
}

}  // namespace lazuli::lazy
