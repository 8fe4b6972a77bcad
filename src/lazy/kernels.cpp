// Decides, for each op that PyTorch knows, what the lazy device does with it.

#include "lazy/kernels.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>

#include <ranges>

#include "lazy/executor.h"
#include "lazy/ir.h"
#include "observe/counters.h"
#include "observe/op_log.h"

namespace lazuli::lazy {
namespace {

using c10::DispatchKey;

Site (*siteFinder)() = nullptr;

template <typename Function>
struct Boxed : c10::OperatorKernel {
  explicit Boxed(Function function) : function(std::move(function)) {}
  void operator()(const OperatorHandle& op, c10::DispatchKeySet, Stack* stack) {
    function(op, stack);
  }
  Function function;
};

bool isAnyOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name);
}

bool isView(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return result.alias_info() && !result.alias_info()->isWrite();
  });
}

/// Whether PyTorch's own kernel does the op with metadata and `copy_` alone.
bool onlyMovesData(const c10::FunctionSchema& schema) {
  return isView(schema) ||
         isAnyOf(schema.name(),
                 {"aten::_unsafe_view", "aten::clone", "aten::is_set_to", "aten::as_strided_",
                  "aten::as_strided_copy", "aten::as_strided_scatter", "aten::new_empty_strided",
                  "aten::full", "aten::copy"});
}

/// The key of a kernel of PyTorch's that can serve lazy tensors, because it touches no element.
std::optional<DispatchKey> borrowedKernel(const OperatorHandle& op) {
  const std::string& name = op.schema().name();
  if (isAnyOf(name, {"aten::as_strided", "aten::view", "aten::_reshape_alias", "aten::unfold",
                     "aten::view_as_real", "aten::view_as_complex", "aten::is_set_to"}) &&
      op.hasKernelForDispatchKey(DispatchKey::CPU))
    return DispatchKey::CPU;
  bool movesData = onlyMovesData(op.schema());
  if ((movesData || name.starts_with("aten::_foreach_")) &&
      op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutograd))
    return DispatchKey::CompositeExplicitAutograd;
  if ((movesData || ((name.ends_with("_copy") || name.ends_with("_scatter")) &&
                     !ops::findRecordedOp(c10::toString(op.operator_name())))) &&
      op.hasKernelForDispatchKey(DispatchKey::CompositeExplicitAutogradNonFunctional))
    return DispatchKey::CompositeExplicitAutogradNonFunctional;
  return {};
}

/// The definition for `schema`, or for the functional op with the same inputs.
const ops::OpDefinition* findDefinition(const c10::FunctionSchema& schema) {
  if (!schema.is_mutable()) return ops::findRecordedOp(c10::toString(schema.operator_name()));
  std::string base = schema.name();
  if (base.ends_with('_') && !base.ends_with("__")) base.pop_back();
  auto inputs = schema.arguments();
  std::erase_if(inputs, std::mem_fn(&c10::Argument::is_out));
  for (auto entry = ops::opTable().lower_bound(base);
       entry != ops::opTable().end() && entry->first.starts_with(base); ++entry) {
    std::string name = entry->first.substr(0, entry->first.find('.'));
    if (name != base && (name != base + "_functional" || base == schema.name())) continue;
    std::optional<OperatorHandle> functional = findSchema(entry->first);
    auto sameType = [](const c10::Argument& a, const c10::Argument& b) {
      return *a.type() == *b.type();
    };
    if (!functional || onlyMovesData(functional->schema()) || !ops::findRecordedOp(entry->first))
      continue;
    // The `out` of a factory stands for its dtype, layout, device and pinning.
    auto wanted = functional->schema().arguments();
    if (wanted.size() == inputs.size() + 4 && wanted.back().name() == "pin_memory")
      wanted.resize(inputs.size());
    if (std::ranges::equal(inputs, wanted, sameType)) return &entry->second;
  }
  return nullptr;
}

template <typename Function>
void implement(const char* space, const char* name, Function function) {
  library(space, DispatchKey::Lazy)
      .impl(name, torch::CppFunction::makeFromBoxedFunctor(
                      std::make_unique<Boxed<Function>>(std::move(function))));
}

void implement(const OperatorHandle& op, auto function) {
  implement(std::string(op.operator_name().getNamespace().value()).c_str(),
            c10::toString(op.operator_name()).c_str(), std::move(function));
}

void registerOp(const OperatorHandle& op) {
  // An op with an implicit kernel has no gradient of its own, and arrives as its parts.
  if (op.hasKernelForDispatchKey(DispatchKey::Lazy) ||
      op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd))
    return;
  const std::string& name = op.schema().name();
  if (std::optional<DispatchKey> key = borrowedKernel(op)) {
    implement(op, [key = *key, counter = compiledCounter(op),
                   isForeach = name.starts_with("aten::_foreach_")](const OperatorHandle& op,
                                                                    Stack* stack) {
      // The foreach ops serve optimizers, whose numbers follow a schedule.
      bool& scalarsVary = currentOrigin().scalarsVary;
      auto restore =
          c10::make_scope_exit([&, before = std::exchange(scalarsVary, scalarsVary || isForeach)] {
            scalarsVary = before;
          });
      op.callBoxedForDispatchKey(key, *stack);
      countCompiled(counter);
    });
  } else if (const ops::OpDefinition* definition = findDefinition(op.schema())) {
    implement(op, RecordedOp(op, *definition, name.ends_with('_') && op.schema().is_mutable()));
  }
}

/// The `out` form of an op that has a kernel of its own.
void runAndCopyOut(const OperatorHandle& op, Stack* stack) {
  Stack outs = torch::jit::pop(*stack, op.schema().returns().size());
  c10::Dispatcher::singleton().findSchemaOrThrow(op.schema().name().c_str(), "").callBoxed(stack);
  for (auto result = stack->end() - std::ssize(outs); const c10::IValue& out : outs) {
    const at::Tensor& value = result->toTensor();
    TORCH_CHECK(out.toTensor().dtype() == value.dtype(), op.schema().name(),
                ": `out` must have the dtype ", value.dtype());
    *result++ = out.toTensor().resize_(value.sizes()).copy_(value);
  }
}

/// An op that gives new tensors and also writes to arguments. Its twin returns those values too.
void runFunctionalTwin(const OperatorHandle& op, Stack* stack) {
  const auto& arguments = op.schema().arguments();
  std::vector<at::Tensor> written;
  for (size_t i = 0; i < arguments.size(); ++i)
    if (arguments[i].alias_info())
      written.push_back(torch::jit::peek(*stack, i, arguments.size()).toTensor());
  c10::Dispatcher::singleton()
      .findSchemaOrThrow((op.schema().name() + "_functional").c_str(), "")
      .redispatchBoxed(c10::DispatchKeySet(DispatchKey::Lazy), stack);
  at::AutoDispatchBelowADInplaceOrView belowVersions;
  for (const at::Tensor& tensor : written | std::views::reverse) {
    at::Tensor value = torch::jit::pop(*stack).toTensor();
    // An observer's statistics get their size in its first call.
    if (tensor.sizes() != value.sizes()) tensor.resize_(value.sizes());
    tensor.copy_(value);
  }
}

/// Also serves the ops of a library, such as torchvision, that is loaded after Lazuli.
void runUnregistered(const OperatorHandle& op, Stack* stack) {
  if (op.operator_name().getNamespace() == "c10d") return runCollective(op, stack);
  const ops::OpDefinition* definition = ops::findRecordedOp(c10::toString(op.operator_name()));
  if (definition) return RecordedOp(op, *definition, false)(op, stack);
  fallBack(op, stack, "it has no definition");
}

}  // namespace

void registerKernels(Site (*findSite)()) {
  siteFinder = findSite;
  registerTensorKernels();
  registerBatchNorm();
  registerAttention();
  registerLossScaler();
  registerPackedSequences();
  registerRecurrentLayers();
  registerStackedRows();
  registerTorchao();
  registerDataDependentOps();
  registerSparseConversions();
  registerSparseOps();
  registerGenerator();
  registerAutocast();
  registerRecoveryOps();
  for (const char* name :
       {"nonzero.out", "masked_select.out", "native_batch_norm.out", "bincount.out"})
    library("aten", DispatchKey::Lazy)
        .impl(name, torch::CppFunction::makeFromBoxedFunction<runAndCopyOut>());
  for (const char* name :
       {"rrelu_with_noise", "_batch_norm_with_update", "_fused_moving_avg_obs_fq_helper"})
    library("aten", DispatchKey::Lazy)
        .impl(name, torch::CppFunction::makeFromBoxedFunction<runFunctionalTwin>());
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames())
    if (std::optional<OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name))
      registerOp(*op);
  // These have kernels in Python for every device, which would come before our fallback.
  for (const auto& [name, definition] : ops::opTable())
    if (name.starts_with("quantized_decomposed::") && !findSchema(name))
      implement("quantized_decomposed", name.c_str(), runUnregistered);
  library("_", DispatchKey::Lazy)
      .fallback(torch::CppFunction::makeFromBoxedFunction<runUnregistered>());
}

torch::Library& library(const char* space, std::optional<DispatchKey> key) {
  static auto& libraries =
      *new std::map<std::pair<std::string, std::optional<DispatchKey>>, torch::Library>;
  auto kind = key ? torch::Library::IMPL : torch::Library::FRAGMENT;
  return libraries.try_emplace({space, key}, kind, space, key, __FILE__, __LINE__).first->second;
}

void implementByHand(const char* space, const char* name, size_t arguments,
                     c10::KernelFunction kernel) {
  implement(
      space, name, [arguments, kernel = std::move(kernel)](const OperatorHandle& op, Stack* stack) {
        if (op.schema().arguments().size() != arguments)
          return fallBack(op, stack, "its kernel is for other arguments than this PyTorch gives");
        kernel.callBoxed(op, c10::DispatchKeySet(DispatchKey::Lazy), stack);
      });
}

Stack callBelowAutograd(const char* name, Stack stack) {
  at::AutoDispatchBelowADInplaceOrView guard;
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  return stack;
}

std::optional<OperatorHandle> findSchema(const std::string& name) {
  size_t dot = name.find('.');
  return c10::Dispatcher::singleton().findSchema(
      {name.substr(0, dot), dot == std::string::npos ? "" : name.substr(dot + 1)});
}

void noteSite() { currentOrigin().site = siteFinder(); }

void beginOp() {
  // Not only when a value is read: a `DataLoader` never hears of an error in sending a batch.
  TORCH_CHECK(!engine()->isLostToFork(),
              "this backend cannot be used after a fork; keep a DataLoader's data on the CPU, or "
              "start processes with the method 'spawn'");
  noteSite();
  auto lock = graphLock();
  cutIfLong();
}

std::string compiledCounter(const OperatorHandle& op) {
  std::string name = op.schema().name();
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  return "lazy" + name.substr(name.find("::"));
}

void countCompiled(const std::string& counter) {
  count(counter);
  if (op_log::isOn()) op_log::add({counter, false, siteFinder()}, {1});
}

c10::IValue mapTensors(const c10::IValue& value,
                       c10::function_ref<at::Tensor(const at::Tensor&)> visit) {
  if (value.isTensor()) return value.toTensor().defined() ? visit(value.toTensor()) : value;
  bool isNested = value.isList() && !value.toListRef().empty() && value.toListRef()[0].isList();
  if (!value.isTensorList() && !value.isOptionalTensorList() && !isNested) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& element : value.toListRef()) list.push_back(mapTensors(element, visit));
  return list;
}

}  // namespace lazuli::lazy
