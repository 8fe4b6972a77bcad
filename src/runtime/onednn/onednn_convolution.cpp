#include "runtime/onednn/onednn.h"
#include "runtime/steps/library.h"

namespace lazuli::runtime {
namespace {

using namespace onednn;

Layout denseLayout(const Ints& shape, DType dtype, const Ints& order) {
  return strided(shape, dtype, evaluate(denseStrides(toShape(shape), order), {}));
}

Layout imageLayout(const View& view, Binder& binder) {
  return denseLayout(binder.evaluate(view.shape), view.dtype, channelsLastOrder(view.shape.size()));
}

/// oneDNN wants groups as a dimension of their own.
Layout filterLayout(const Convolution& conv, Binder& binder) {
  Ints shape = binder.evaluate(conv.filter.shape);
  Layout plain = denseLayout(
      shape, conv.filter.dtype,
      denseOrder(toShape(shape), toShape(binder.evaluate(conv.filter.strides))).value());
  if (conv.groups == 1) return plain;
  shape[0] /= conv.groups;
  shape.insert(shape.begin(), conv.groups);
  return plain.reshape(shape);
}

/// Takes the input, the filter in `filterLayout`, the output and the bias, whichever is written.
struct Primitive {
  Invocation invocation;
  Layout filterLayout;
};

Primitive createPrimitive(int threads, const Convolution& conv, const Layout& input,
                          const Ints& filterShape, const Layout& output, bool isInference) {
  FixedTeam team(threads);
  Ints gaps = conv.dilations;
  for (int64_t& gap : gaps) --gap;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  Layout filter = anyLayout(filterShape, conv.filter.dtype),
         bias = conv.bias ? strided({output.get_dims()[1]}, DType::Float32, {1}) : Layout();
  auto purpose = isInference && conv.direction == Convolution::Forward
                     ? dnnl::prop_kind::forward_inference
                     : dnnl::prop_kind::forward_training;
  // A gradient needs the forward direction as a hint, in which input and filter have one dtype.
  dnnl::convolution_forward::primitive_desc forward(
      engine(), purpose, kDirect,
      strided(input.get_dims(), conv.operandType(), input.get_strides()),
      anyLayout(filterShape, conv.operandType()), bias, output, conv.strides, gaps, conv.padding,
      conv.padding, ownScratch());
  if (conv.direction == Convolution::Forward)
    return {{threads, forward, {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST, DNNL_ARG_BIAS}},
            forward.weights_desc()};
  if (conv.direction == Convolution::GradInput) {
    dnnl::convolution_backward_data::primitive_desc backward(
        engine(), kDirect, input, filter, output, conv.strides, gaps, conv.padding, conv.padding,
        forward, ownScratch());
    return {{threads,
             backward,
             {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST, DNNL_ARG_BIAS}},
            backward.weights_desc()};
  }
  dnnl::convolution_backward_weights::primitive_desc backward(
      engine(), kDirect, input, filter, output, conv.strides, gaps, conv.padding, conv.padding,
      forward, ownScratch());
  return {{threads,
           backward,
           {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST, DNNL_ARG_DIFF_BIAS}},
          backward.diff_weights_desc()};
}

}  // namespace

Task bindLibraryConvolution(const Convolution& conv, Binder& binder) {
  int threads = binder.useThreads(binder.machine.threads);
  binder.cost.detail += ", oneDNN";
  Layout plain = filterLayout(conv, binder);
  bool prepared = binder.mayPack(conv.filter),
       writesFilter = conv.direction == Convolution::GradFilter;
  Primitive primitive =
      createPrimitive(threads, conv, imageLayout(conv.input, binder), plain.get_dims(),
                      imageLayout(conv.output, binder), prepared);
  const Layout& blocked = primitive.filterLayout;

  // A filter that changes goes to or from oneDNN's layout in each run, by way of scratch memory.
  std::optional<Invocation> convert;
  if (blocked != plain && prepared)
    binder.packings[conv.filter.slot] = packing(threads, plain, blocked);
  if (blocked != plain && !prepared)
    convert = writesFilter ? reorder(threads, blocked, plain) : reorder(threads, plain, blocked);
  size_t staged = convert ? aligned(blocked.get_size()) : 0;
  binder.needScratch(staged + std::max(primitive.invocation.scratchBytes(),
                                       convert ? convert->scratchBytes() : 0));

  return [=, run = primitive.invocation, input = binder.address(conv.input),
          filter = binder.address(conv.filter), output = binder.address(conv.output),
          bias = binder.address(conv.bias.value_or(conv.output))](const Frame& frame) {
    std::byte* scratch = frame.scratch + staged;
    if (convert && !writesFilter) (*convert)({filter.in(frame), frame.scratch, scratch});
    run({input.in(frame), convert ? frame.scratch : filter.in(frame), output.in(frame),
         bias.in(frame), scratch});
    if (convert && writesFilter) (*convert)({frame.scratch, filter.in(frame), scratch});
  };
}

}  // namespace lazuli::runtime
