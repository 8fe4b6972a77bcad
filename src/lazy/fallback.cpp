// Runs an op on PyTorch's CPU kernel, with the same strides and aliasing.

#include <cstdlib>

#include "lazy/ir.h"
#include "lazy/kernels.h"
#include "lazy/transfer.h"
#include "observe/counters.h"
#include "observe/op_log.h"
#include "support/switches.h"

namespace lazuli::lazy {
namespace {

bool isWritten(const c10::Argument& argument) {
  // Batch norm's schemas do not say that they update these.
  return (argument.alias_info() && argument.alias_info()->isWrite()) ||
         argument.name() == "running_mean" || argument.name() == "running_var";
}

/// Of the sparse layouts the device holds only COO. A sparse tensor on the CPU can take part in a
/// fallback, and sparse results then stay there.
at::Tensor uploadResult(const at::Tensor& result, bool hasSparseOnHost) {
  if (result.is_sparse() && !hasSparseOnHost) return moveSparse(result, currentDevice());
  return result.layout() == at::kStrided ? uploadCopy(result) : result;
}

void announce(const std::string& name, const std::string& reason, int64_t nanoseconds) {
  TORCH_CHECK_NOT_IMPLEMENTED(!isSwitchedOn("LAZULI_STRICT"), "Lazuli cannot compile ", name, " (",
                              reason, "), and LAZULI_STRICT forbids falling back to PyTorch");
  count(name);
  logEvent({"fallback", name, currentOrigin().site});
  op_log::add({name, true, currentOrigin().site}, {1, nanoseconds});
  static auto& warned = *new std::unordered_set<std::string>;
  auto lock = graphLock();
  bool isFirst = warned.insert(name).second;
  lock.unlock();
  if (isFirst)
    TORCH_WARN("Lazuli cannot compile ", name, " (", reason,
               "), so PyTorch runs it, which ends the graph. lazuli.report() counts each time.");
}

/// Above autograd, so that the gradient finds its way back from the host.
void toSparse(const OperatorHandle& op, Stack* stack) {
  noteSite();
  c10::IValue& dense = torch::jit::peek(*stack, 0, op.schema().arguments().size());
  dense = dense.toTensor().cpu();
  int64_t begin = timeline::now();
  op.callBoxed(stack);
  announce(op.schema().name(), "its result is on the CPU", timeline::now() - begin);
}

}  // namespace

void registerSparseConversions() {
  for (const char* form : {"", ".sparse_dim", "_csr", "_csc", "_bsr", "_bsc"})
    library("aten", c10::DispatchKey::AutogradLazy)
        .impl(std::format("_to_sparse{}", form).c_str(),
              torch::CppFunction::makeFromBoxedFunction<toSparse>());
}

void fallBack(const OperatorHandle& op, Stack* stack, const std::string& reason) {
  const c10::FunctionSchema& schema = op.schema();
  // Their schemas hide that they write, and they finish later.
  TORCH_CHECK_NOT_IMPLEMENTED(
      op.operator_name().getNamespace()->find("c10d") == std::string_view::npos, schema.name(),
      ": this collective does not accept lazy tensors; move them to the CPU first");
  // PyTorch has no kernels for Lazuli's own ops.
  TORCH_CHECK(op.operator_name().getNamespace() != "lazuli", schema.name(), ": ", reason);
  OnDevice placed(op, *stack);
  noteSite();
  Stack given = torch::jit::pop(*stack, schema.arguments().size()), host;
  std::unordered_map<const c10::StorageImpl*, c10::Storage> storages;
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  c10::DispatchKeySet keys(c10::DispatchKey::CPU);
  bool hasSparseOnHost = false;
  for (size_t i = 0; i < given.size(); ++i) {
    host.push_back(given[i].isDevice() && given[i].toDevice().type() == c10::kLazy
                       ? c10::Device(c10::kCPU)
                       : given[i]);
    if (given[i].isGenerator()) host[i] = onHost(given[i].toGenerator());
    host[i] = mapTensors(host[i], [&](const at::Tensor& tensor) {
      if (tensor.is_sparse() && tensor.is_lazy()) {
        keys = keys.add(c10::DispatchKey::SparseCPU);
        at::Tensor copy = moveSparse(tensor, c10::kCPU);
        if (isWritten(schema.arguments()[i])) written.emplace_back(tensor, copy);
        return copy;
      }
      if (tensor.layout() != at::kStrided) {
        hasSparseOnHost = true;
        keys = keys | (tensor.key_set() & c10::after_func_keyset);
      }
      if (!tensor.is_lazy()) return tensor;
      c10::Storage& storage = storages[tensor.storage().unsafeGetStorageImpl()];
      if (!storage) storage = downloadStorage(tensor, Cut::Fallback);
      at::Tensor copy = hostView(storage, tensor, tensor.storage_offset());
      if (isWritten(schema.arguments()[i])) written.emplace_back(tensor, copy);
      return copy;
    });
  }

  int64_t begin = timeline::now();
  try {
    op.redispatchBoxed(keys, &host);
  } catch (c10::Error& error) {
    // Eager is the authority on what is an error, but its messages seldom name the op.
    error.add_context(std::format("In {} on the lazy device: {}.", schema.name(), reason));
    throw;
  }
  announce(schema.name(), reason, timeline::now() - begin);

  for (const auto& [tensor, copy] : written) {
    if (tensor.is_sparse()) {
      tensor.copy_(moveSparse(copy, tensor.device()));
      continue;
    }
    if (tensor.sizes() != copy.sizes() || tensor.strides() != copy.strides() ||
        tensor.storage_offset() != copy.storage_offset())
      tensor.unsafeGetTensorImpl()->set_sizes_and_strides(copy.sizes(), copy.strides(),
                                                          copy.storage_offset());
    uploadStorage(tensor, copy.storage());
  }
  auto upload = [&](const at::Tensor& result) { return uploadResult(result, hasSparseOnHost); };
  for (size_t i = 0; i < host.size(); ++i) {
    const c10::AliasInfo* alias = schema.returns()[i].alias_info();
    auto source = std::ranges::find_if(schema.arguments(), [&](const c10::Argument& argument) {
      return alias && argument.alias_info() && *argument.alias_info() == *alias;
    });
    TORCH_CHECK_NOT_IMPLEMENTED(!alias || alias->isWrite(), schema.name(),
                                ": this kind of view does not work on the lazy device");
    stack->push_back(source != schema.arguments().end() ? given[source - schema.arguments().begin()]
                                                        : mapTensors(host[i], upload));
  }
}

}  // namespace lazuli::lazy
