// The ops of `torch.distributed`. The process group works on copies on the host, unless it can
// write a tensor where that lies.

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/distributed/c10d/Work.hpp>

#include "lazy/kernels.h"
#include "lazy/transfer.h"

namespace lazuli::lazy {
namespace {

/// Sends what the process group wrote to the device, once that has finished.
class ReturningWork : public c10d::Work {
 public:
  /// A tensor that is written in place has no copy.
  using Copies = std::vector<std::pair<at::Tensor, at::Tensor>>;

  ReturningWork(c10::intrusive_ptr<c10d::Work> onHost, Copies written)
      : onHost_(std::move(onHost)), written_(std::move(written)) {
    for (const auto& [tensor, copy] : written_) results_.push_back(tensor);
  }

  bool wait(std::chrono::milliseconds timeout) override {
    if (onHost_ && !isDone_ && !onHost_->wait(timeout)) return false;
    isDone_ = true;
    at::AutoDispatchBelowADInplaceOrView unseenByAutograd;
    for (const auto& [tensor, copy] : std::exchange(written_, {}))
      if (copy.defined()) tensor.copy_(copy);
    return true;
  }

  bool isCompleted() override { return (isDone_ || onHost_->isCompleted()) && wait(kNoTimeout); }
  bool isSuccess() const override { return !onHost_ || onHost_->isSuccess(); }
  std::exception_ptr exception() const override { return onHost_ ? onHost_->exception() : nullptr; }
  int sourceRank() const override { return onHost_ ? onHost_->sourceRank() : Work::sourceRank(); }
  std::vector<at::Tensor> result() override { return results_; }

  c10::intrusive_ptr<c10::ivalue::Future> getFuture() override {
    wait(kNoTimeout);
    auto future = c10::make_intrusive<c10::ivalue::Future>(c10::ListType::ofTensors());
    future->markCompleted(results_);
    return future;
  }

 private:
  c10::intrusive_ptr<c10d::Work> onHost_;
  Copies written_;
  std::vector<at::Tensor> results_;
  bool isDone_ = false;
};

}  // namespace

void runCollective(const OperatorHandle& op, Stack* stack) {
  noteSite();
  const std::string& name = op.schema().name();
  Stack given = torch::jit::pop(*stack, op.schema().arguments().size()), host;
  ReturningWork::Copies written;
  for (const c10::IValue& argument : given) {
    // The schemas do not say so, but an op whose name ends in `_` writes to its first argument.
    bool isWritten = host.empty() && name.ends_with('_');
    host.push_back(mapTensors(argument, [&](const at::Tensor& tensor) {
      if (!tensor.is_lazy()) return tensor;
      if (isWritten && name == "c10d::allreduce_" && tensor.is_contiguous())
        if (std::optional<at::Tensor> memory = lend(tensor, Cut::Collective)) {
          written.emplace_back(tensor, at::Tensor());
          return *memory;
        }
      at::Tensor copy = download(tensor, Cut::Collective).contiguous();
      if (isWritten) written.emplace_back(tensor, copy);
      return copy;
    }));
  }
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), &host);
  if (host.empty()) return;

  auto work = c10::make_intrusive<ReturningWork>(host.back().toCustomClass<c10d::Work>(),
                                                 std::move(written));
  // A program may count on a barrier to end a collective, but it must wait for these itself.
  if (name != "c10d::send" && !name.starts_with("c10d::recv")) work->wait(kNoTimeout);
  if (host.size() == 2) stack->push_back(given[0]);
  stack->emplace_back(c10::intrusive_ptr<c10d::Work>(std::move(work)));
}

}  // namespace lazuli::lazy
