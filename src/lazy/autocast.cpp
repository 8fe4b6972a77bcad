// The CPU's autocast, for lazy tensors. PyTorch's own kernels for it cast CPU tensors alone.

#include <ATen/autocast_mode.h>

#include <set>

#include "lazy/kernels.h"
#include "lazy/storage.h"

namespace lazuli::lazy {
namespace {

/// The other ops that the CPU's autocast knows run in float32.
const std::set<std::string_view> kNarrowedOps{"aten::_addmm_activation",
                                              "aten::_convolution",
                                              "aten::_native_multi_head_attention",
                                              "aten::addbmm",
                                              "aten::addmm",
                                              "aten::baddbmm",
                                              "aten::bmm",
                                              "aten::conv1d",
                                              "aten::conv2d",
                                              "aten::conv3d",
                                              "aten::conv_tbc",
                                              "aten::conv_transpose1d",
                                              "aten::conv_transpose2d",
                                              "aten::conv_transpose3d",
                                              "aten::linalg_vecdot",
                                              "aten::linear",
                                              "aten::matmul",
                                              "aten::mkldnn_rnn_layer",
                                              "aten::mm",
                                              "aten::prelu",
                                              "aten::scaled_dot_product_attention"};
const std::set<std::string_view> kPromotedOps{"aten::cat", "aten::index_copy", "aten::stack"};

void castAndCall(const OperatorHandle& op, Stack* stack) {
  c10::impl::ExcludeDispatchKeyGuard once(kAutocastKey);
  auto forEachEligible = [&](const auto& visit) {
    for (auto argument = stack->end() - std::ssize(op.schema().arguments());
         argument != stack->end(); ++argument)
      *argument = mapTensors(*argument, [&](const at::Tensor& x) {
        return x.is_lazy() && x.is_floating_point() && x.scalar_type() != at::kDouble ? visit(x)
                                                                                      : x;
      });
  };
  const std::string& name = op.schema().name();
  bool promotes = kPromotedOps.contains(name);
  at::ScalarType dtype = promotes || kNarrowedOps.contains(name)
                             ? at::autocast::get_autocast_dtype(at::kCPU)
                             : at::kFloat;
  if (promotes)
    forEachEligible([&](const at::Tensor& x) {
      dtype = c10::promoteTypes(dtype, x.scalar_type());
      return x;
    });
  forEachEligible([&](const at::Tensor& x) { return x.to(dtype); });
  op.callBoxed(stack);
}

/// Torchvision's ops run in float32, and give their input's dtype. Which of them autocast knows on
/// the CPU depends on the version, and torchvision may be loaded after Lazuli.
void castAndCallVision(const OperatorHandle& op, Stack* stack) {
  c10::impl::ExcludeDispatchKeyGuard once(kAutocastKey);
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU)) return op.callBoxed(stack);
  at::ScalarType dtype =
      torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor().scalar_type();
  castAndCall(op, stack);
  for (c10::IValue& result : std::span(*stack).last(op.schema().returns().size()))
    if (result.toTensor().is_floating_point()) result = result.toTensor().to(dtype);
}

}  // namespace

void registerAutocast() {
  library("_", kAutocastKey).fallback(torch::CppFunction::makeFallthrough());
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames())
    if (std::optional<OperatorHandle> op = dispatcher.findSchema(name);
        op && name.getNamespace() == "aten" &&
        op->hasKernelForDispatchKey(c10::DispatchKey::AutocastCPU))
      library("aten", kAutocastKey)
          .impl(c10::toString(name).c_str(),
                torch::CppFunction::makeFromBoxedFunction<castAndCall>());
  for (const char* name :
       {"deform_conv2d", "nms", "ps_roi_align", "ps_roi_pool", "roi_align", "roi_pool"})
    library("torchvision", kAutocastKey)
        .impl(name, torch::CppFunction::makeFromBoxedFunction<castAndCallVision>());
}

}  // namespace lazuli::lazy
