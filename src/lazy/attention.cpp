// Puts `lazuli::attention` in the place of PyTorch's attention, which would arrive as a dozen ops
// with copies between them.

#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/csrc/autograd/custom_function.h>

#include "lazy/kernels.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;
using std::optional;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct Attention : torch::autograd::Function<Attention> {
  static Tensor forward(AutogradContext* context, const Tensor& query, const Tensor& key,
                        const Tensor& value, const optional<Tensor>& mask, double p, bool causal,
                        optional<double> scale) {
    int64_t seed = p == 0 ? 0 : drawKey({});
    context->save_for_backward({query, key, value, mask.value_or(Tensor())});
    context->saved_data["options"] = c10::ivalue::Tuple::create({p, causal, scale, seed});
    return callBelowAutograd("lazuli::attention",
                             {query, key, value, mask, p, causal, scale, seed})[0]
        .toTensor();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    Stack stack{grads[0]};
    for (const Tensor& saved : context->get_saved_variables()) stack.emplace_back(saved);
    for (const c10::IValue& option : context->saved_data["options"].toTupleRef().elements())
      stack.push_back(option);
    c10::Dispatcher::singleton()
        .findSchemaOrThrow("lazuli::attention_backward", "")
        .callBoxed(stack);
    return {stack[0].toTensor(), stack[1].toTensor(), stack[2].toTensor(), {}, {}, {}, {}};
  }
};

/// Whether this is the common case. PyTorch's own code takes the rest, and raises the errors.
bool isPlain(const Tensor& query, const Tensor& key, const Tensor& value,
             const optional<Tensor>& mask, double p, bool causal, bool groupedQuery) {
  for (const Tensor& tensor : {query, key, value})
    if (tensor.dim() != 4 || tensor.numel() == 0 || tensor.dtype() != query.dtype() ||
        tensor.size(0) != query.size(0) ||
        (groupedQuery ? query.size(1) % tensor.size(1) != 0 : tensor.size(1) != query.size(1)))
      return false;
  // `vmap` and `grad` have rules for PyTorch's parts.
  if (c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode))
    return false;
  if (mask && (causal || mask->requires_grad() ||
               (mask->scalar_type() != at::kBool && mask->dtype() != query.dtype()) ||
               !at::is_expandable_to(mask->sizes(),
                                     {query.size(0), query.size(1), query.size(2), key.size(2)})))
    return false;
  // Turning flash attention off is how users ask for second derivatives.
  return at::globalContext().userEnabledFlashSDP() &&
         isFloat(dtypeFromCode(int64_t(query.scalar_type())).value_or(DType::Bool)) &&
         query.size(3) == key.size(3) && key.size(2) == value.size(2) && p >= 0 && p <= 1;
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const optional<Tensor>& given, double p, bool causal, optional<double> scale,
                 bool groupedQuery) {
  optional<Tensor> mask = given && given->defined() ? given : std::nullopt;
  if (isPlain(query, key, value, mask, p, causal, groupedQuery))
    return Attention::apply(query, key, value, mask, p, causal, scale);
  return at::native::scaled_dot_product_attention(query, key, value, mask, p, causal, scale,
                                                  groupedQuery);
}

}  // namespace

void registerAttention() {
  torch::Library& own = library("lazuli");
  std::string parameters =
      "Tensor query, Tensor key, Tensor value, Tensor? mask, float p, bool causal, float? scale, "
      "int seed";
  own.def(("attention(" + parameters + ") -> Tensor").c_str());
  own.def(
      ("attention_backward(Tensor grad, " + parameters + ") -> (Tensor, Tensor, Tensor)").c_str());
  own.impl("attention_backward",
           torch::dispatch(c10::DispatchKey::Autograd,
                           torch::autograd::autogradNotImplementedFallback()));
  for (c10::DispatchKey key : {c10::DispatchKey::AutogradLazy, c10::DispatchKey::Lazy})
    library("aten", key).impl("scaled_dot_product_attention", attention);
}

}  // namespace lazuli::lazy
