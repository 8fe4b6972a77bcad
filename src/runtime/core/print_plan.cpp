#include <array>

#include "runtime/core/plan.h"

namespace lazuli::runtime {
namespace {

std::string joined(const auto& parts, std::string_view separator, const auto& print) {
  std::string text;
  for (const auto& part : parts) text.append(text.empty() ? "" : separator).append(print(part));
  return text;
}

/// Only what differs from a contiguous tensor of float32 is spelled out.
std::string textOf(const View& view) {
  std::string text = std::format("%{}{}", view.slot, view.shape);
  if (view.dtype != DType::Float32) text += std::format(" {}", view.dtype);
  if (!same(view.strides, contiguousStrides(view.shape)))
    text += std::format(" strides {}", view.strides);
  return view.offset.same(0) ? text : std::format("{} offset {}", text, view.offset);
}

std::string textOf(const std::vector<View>& views) {
  return joined(views, ", ", [](const View& view) { return textOf(view); });
}

std::string textOf(const KernelLaunch& launch) {
  std::string pointers = joined(launch.pointers, ", ", [](const auto& pointer) {
    auto [slot, bytes] = pointer;
    return bytes.same(0) ? std::format("%{}", slot) : std::format("%{} + {}", slot, bytes);
  });
  return std::format("kernel {}({}), {} items", launch.kernel, pointers, launch.items);
}

std::string textOf(const std::optional<Epilogue>& epilogue) {
  return epilogue ? ", then " + textOf(epilogue->launch) : "";
}

std::string plusBias(const std::optional<View>& bias) {
  return bias ? " plus " + textOf(*bias) : "";
}

std::string textOf(const Matmul& matmul) {
  return std::format("matmul {} by {}{} to {}", textOf(matmul.lhs), textOf(matmul.rhs),
                     plusBias(matmul.bias), textOf(matmul.result));
}

std::string textOf(const MatmulGroup& group) {
  return joined(group.matmuls, " and ", [](const Matmul& each) { return textOf(each); }) +
         textOf(group.epilogue);
}

std::string textOf(const AttentionInputs& inputs) {
  return std::format("{}attention of {}{}{}", inputs.causal ? "causal " : "",
                     textOf(std::vector{inputs.query, inputs.key, inputs.value}),
                     inputs.mask ? ", mask " + textOf(*inputs.mask) : "",
                     inputs.seed ? std::format(", dropout {}", inputs.dropout) : "");
}

std::string textOf(const Attention& step) {
  return std::format("{} to {}", textOf(step.inputs), textOf(step.result));
}

std::string textOf(const AttentionGradient& step) {
  return std::format("gradient of {}, from {} to {}", textOf(step.inputs), textOf(step.grad),
                     textOf(std::vector{step.forQuery, step.forKey, step.forValue}));
}

std::string textOf(const Convolution& conv) {
  constexpr std::array kNames{"conv", "conv_grad_input", "conv_grad_filter"};
  return std::format(
      "{} input {}, filter {}{}, output {}, strides {} padding {} dilations {} groups {}{}",
      kNames[conv.direction], textOf(conv.input), textOf(conv.filter), plusBias(conv.bias),
      textOf(conv.output), toShape(conv.strides), toShape(conv.padding), toShape(conv.dilations),
      conv.groups, textOf(conv.epilogue));
}

std::string textOf(const Chain& chain) {
  std::string text = std::format("for each of {}", chain.batch);
  for (const auto& link : chain.links)
    text += "\n  " + std::visit([](const auto& each) { return textOf(each); }, link);
  return text;
}

std::string textOf(const QuantizedContraction& step) {
  auto optional = [](std::string_view word, const std::optional<View>& view) {
    return view ? std::format(" {} {}", word, textOf(*view)) : "";
  };
  std::string geometry = std::format(", strides {} padding {} dilations {}", toShape(step.strides),
                                     toShape(step.padding), toShape(step.dilations));
  return std::format("quantized {} {}{} by {}{}{} to {}{}{}",
                     step.strides.empty() ? "matmul"
                     : step.isDepthwise   ? "depthwise conv"
                                          : "conv",
                     textOf(step.input), optional("less", step.inputZero), textOf(step.weight),
                     optional("less", step.weightZero), optional("times", step.weightScale),
                     textOf(step.result), step.strides.empty() ? "" : geometry,
                     textOf(step.epilogue));
}

std::string textOf(const ReferenceContraction& step) {
  return "reference " + std::visit([](const auto& each) { return textOf(each); }, step.contraction);
}

std::string textOf(const Transpose& step) {
  return std::format("transpose {} to {}", textOf(step.source), textOf(step.result));
}

std::string textOf(const InPlace& step) {
  return std::format("%{} takes over %{}", step.result, step.source);
}

std::string textOf(const Check& step) { return "check " + textOf(step.culprit); }

std::string textOf(const Scan& step) {
  return std::format("scan {} {} to {}", describe(step.fn).spelling, textOf(step.input),
                     textOf(step.result));
}

std::string textOf(const Argsort& step) {
  return std::format("argsort {}{} to {}", textOf(step.input), step.descending ? " descending" : "",
                     textOf(step.result));
}

std::string textOf(const Nms& step) {
  return std::format("nms {} threshold {} to {}", textOf(step.boxes), step.threshold,
                     textOf(step.result));
}

std::string textOf(const RoiAlign& step) {
  return std::format("roi_align{} images {}, regions {}, bins {}, samples {}",
                     step.isGradient ? "_grad" : "", textOf(step.images), textOf(step.regions),
                     textOf(step.bins), step.samples);
}

std::string textOf(const Control& step) {
  std::string bodies =
      joined(step.bodies, " else ", [](int body) { return std::format("subplan {}", body); });
  return std::format("{} {} run {} to {}", step.bodies.size() == 2 ? "if" : "while",
                     textOf(step.operands), bodies, textOf(step.results));
}

std::string textOf(const Fourier& step) {
  constexpr std::array kKinds{"fft", "ifft", "rfft", "irfft"};
  return std::format("{} {} to {}", kKinds.at(step.kind), textOf(step.input), textOf(step.result));
}

std::string textOf(const GroupedMatmul& step) {
  return std::format("grouped matmul {} by {}, ends {}, to {}", textOf(step.lhs), textOf(step.rhs),
                     textOf(step.ends), textOf(step.result));
}

std::string textOf(const Slot& slot) {
  constexpr std::array kKinds{"input", "output", "prepared"};
  std::string text = slot.kind == Slot::Temporary
                         ? std::format("temporary for steps {} to {}", slot.first, slot.last)
                         : std::format("{} {}", kKinds.at(slot.kind), slot.index);
  text += std::format(", {} bytes", slot.bytes);
  if (slot.reuses >= 0) text += std::format(", in %{}", slot.reuses);
  if (slot.growth) text += std::format(", extends input {}", slot.growth->input);
  return slot.isSpent ? text + ", spent" : text;
}

std::string textOf(const Preparation& preparation) {
  std::string inputs =
      joined(preparation.inputs, ", ", [](int input) { return std::format("input {}", input); });
  return preparation.subplan ? std::format("subplan {} of {}", *preparation.subplan, inputs)
                             : inputs;
}

std::string textOf(const Step& step) {
  std::string text = std::visit([](const auto& action) { return textOf(action); }, step.action);
  return step.undo ? text + ", undone by " + textOf(*step.undo) : text;
}

std::string bodyOf(const Plan& plan) {
  std::string text;
  for (const Guard& guard : plan.guards) {
    std::vector<std::string> names;
    for (int i = 0; i <= std::max(guard.left.lastSymbol(), guard.right.lastSymbol()); ++i)
      names.push_back(std::format("s{}", i));
    text += std::format("guard {}\n", guard.inPython(names));
  }
  for (size_t i = 0; i < plan.slots.size(); ++i)
    if (plan.slots[i].kind != Slot::Unused)
      text += std::format("%{} = {}\n", i, textOf(plan.slots[i]));
  for (size_t i = 0; i < plan.preparations.size(); ++i)
    text += std::format("preparation {}: {}\n", i, textOf(plan.preparations[i]));
  for (size_t i = 0; i < plan.steps.size(); ++i)
    text +=
        std::format("step {}, {}: {}\n", i, plan.steps[i].provenance.name, textOf(plan.steps[i]));
  for (size_t i = 0; i < plan.subplans.size(); ++i)
    text += std::format("subplan {} {{\n{}}}\n", i, bodyOf(plan.subplans[i]));
  return text;
}

}  // namespace

std::string toString(const Plan& plan) {
  return std::format("plan for {}\n{}", kInstructionSetNames[int(plan.isa)], bodyOf(plan));
}

}  // namespace lazuli::runtime
