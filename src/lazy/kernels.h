// The kernels that PyTorch's dispatcher calls for lazy tensors.

#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "engine/trace.h"
#include "lazy/placement.h"

namespace lazuli::lazy {

using c10::OperatorHandle;
using torch::jit::Stack;

void registerKernels(Site (*findSite)());

/// Those that make, resize, fill and copy tensors.
void registerTensorKernels();
/// Those that put an op of ours in the place of PyTorch's.
void registerAttention();
void registerBatchNorm();
void registerLossScaler();
void registerPackedSequences();
void registerRecurrentLayers();
void registerStackedRows();
void registerTorchao();
/// Is called before the first of torchao's ops, and says whether its release is one that we know.
inline bool (*meetTorchao)() = nullptr;
/// Those whose result has a size that depends on the data.
void registerDataDependentOps();
void registerSparseConversions();
void registerSparseOps();
void registerGenerator();
void registerAutocast();
/// The ops that Python's hooks call around an optimizer's step, an assignment and a checkpoint.
void registerRecoveryOps();

/// A place for registrations, which last for ever: for new ops, or for kernels at `key`.
torch::Library& library(const char* space, std::optional<c10::DispatchKey> key = {});

/// Registers a kernel that is written for an op with so many arguments. If the op turns out to have
/// another number, it falls back.
void implementByHand(const char* space, const char* name, size_t arguments,
                     c10::KernelFunction kernel);

template <typename Result, typename... Arguments>
void implementTyped(const char* space, const char* name, Result (*kernel)(Arguments...)) {
  implementByHand(space, name, sizeof...(Arguments),
                  c10::KernelFunction::makeFromUnboxedRuntimeFunction(kernel));
}

/// Calls one of Lazuli's own ops, which have no gradients.
Stack callBelowAutograd(const char* name, Stack stack);

/// The op of a name such as `aten::add.Tensor`.
std::optional<OperatorHandle> findSchema(const std::string& name);

/// Turns the masks among an indexing op's indices into positions, if the op needs those.
void replaceMasks(const OperatorHandle& op, Stack& stack);

/// Notes the user's line for what this thread does next. The graph must not be locked.
void noteSite();
/// Also ends a graph that is too long.
void beginOp();
/// The counter for an op that was compiled, such as `lazy::add` for `aten::add_.Tensor`.
std::string compiledCounter(const OperatorHandle& op);
/// The graph must not be locked.
void countCompiled(const std::string& counter);

/// An op of PyTorch's that has a definition, itself or in its functional form.
class RecordedOp {
 public:
  RecordedOp(const OperatorHandle& op, const ops::OpDefinition& definition, bool inPlace);
  /// Records a call. If the definition refuses it, falls back.
  void operator()(const OperatorHandle& op, Stack* stack) const;
  /// Gives the reason if it is refused, and then leaves the stack as it is.
  std::optional<std::string> tryToRecord(const OperatorHandle& op, Stack* stack) const;

 private:
  void record(const OperatorHandle& op, Stack* stack) const;

  const ops::OpDefinition& definition_;
  std::vector<size_t> inputs_, destinations_;  // argument numbers
  bool inPlace_, casts_, takesMasks_;
  std::string counter_, mismatch_;
};

/// Records a call of the op `name`, which Python has written as a function for `textCall`. The
/// results are contiguous. Throws `Error` if that is refused.
std::vector<at::Tensor> recordText(const std::string& name, const std::string& text,
                                   const std::vector<at::Tensor>& tensors, c10::Device device);

/// Runs the op on PyTorch's CPU kernel, and counts that. `reason` says why it was not compiled.
void fallBack(const OperatorHandle& op, Stack* stack, const std::string& reason);

/// A copy of a tensor in the layout COO.
at::Tensor moveSparse(const at::Tensor& x, c10::Device device);

/// Runs an op of `torch.distributed` on copies on the host.
void runCollective(const OperatorHandle& op, Stack* stack);

/// Throws `Error` for a kind of number that Lazuli lacks.
ops::Operand numberOf(const at::Scalar& scalar);

/// A random key, from the default CPU generator if none is given.
int64_t drawKey(const std::optional<at::Generator>& generator);
at::Generator onHost(const at::Generator& generator);

/// Calls `visit` on each defined tensor in an argument, and stores what it returns.
c10::IValue mapTensors(const c10::IValue& value,
                       c10::function_ref<at::Tensor(const at::Tensor&)> visit);

}  // namespace lazuli::lazy
