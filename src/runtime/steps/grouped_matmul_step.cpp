// The groups' sizes are data, so each group's matmul is bound as the step runs.

#include "runtime/platform/memory.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {
namespace {

View withKnownSizes(View view, Binder& binder) {
  view.shape = toShape(binder.evaluate(view.shape));
  view.strides = toShape(binder.evaluate(view.strides));
  view.offset = binder.evaluate(view.offset);
  return view;
}

View narrowed(View view, int dim, Span part) {
  view.offset += view.strides[dim] * part.begin;
  view.shape[dim] = part.size();
  return view;
}

View matrixOfGroup(View view, int64_t group) {
  view.offset += view.strides[0] * group;
  view.shape.erase(view.shape.begin());
  view.strides.erase(view.strides.begin());
  return view;
}

/// `step` has known sizes.
std::vector<Matmul> productsOf(const GroupedMatmul& step, const int64_t* ends) {
  std::vector<Matmul> products;
  const bool groupsRows = step.rhs.shape.size() == 3;
  Span part{0, 0};
  for (int64_t group = 0; group < step.ends.shape[0].example(); ++group) {
    part = {part.end, std::max(part.end, ends[group])};
    if (!groupsRows)
      products.push_back({narrowed(step.lhs, 1, part),
                          narrowed(step.rhs, 0, part),
                          {},
                          matrixOfGroup(step.result, group)});
    else if (part.size() > 0)
      products.push_back({narrowed(step.lhs, 0, part),
                          matrixOfGroup(step.rhs, group),
                          {},
                          narrowed(step.result, 0, part)});
  }
  // The rows after the last group are sums of nothing.
  const Span rest{part.end, step.lhs.shape[0].example()};
  if (groupsRows && rest.size() > 0)
    products.push_back({narrowed(narrowed(step.lhs, 0, rest), 1, {0, 0}),
                        narrowed(matrixOfGroup(step.rhs, 0), 0, {0, 0}),
                        {},
                        narrowed(step.result, 0, rest)});
  return products;
}

}  // namespace

Task bindStep(const GroupedMatmul& step, Binder& binder) {
  const GroupedMatmul known{withKnownSizes(step.lhs, binder), withKnownSizes(step.rhs, binder),
                            withKnownSizes(step.ends, binder), withKnownSizes(step.result, binder)};
  binder.useThreads(binder.machine.threads);
  binder.cost = {std::format("{} by {}", known.lhs.shape, known.rhs.shape),
                 2 * (numel(known.lhs.shape) * known.rhs.shape.back()).example()};
  return [known, ends = binder.address(step.ends), unused = binder](const Frame& frame) {
    Binder late = unused;
    std::vector<Task> tasks;
    for (const Matmul& product : productsOf(known, elementsAt<int64_t>(ends, frame)))
      tasks.push_back(bindStep(MatmulGroup{{product}}, late));
    const Block scratch(late.scratchBytes);
    Frame own = frame;
    own.scratch = scratch.data();
    for (const Task& task : tasks) task(own);
  };
}

}  // namespace lazuli::runtime
