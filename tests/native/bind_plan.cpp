// `bind_plan FILE CPU THREADS` prints how each step of a function's plan would run on that machine.
// Then come, for each, the threads that work on average, its operations, its bytes and its name.

#include <llvm/Support/MemoryBuffer.h>

#include <iostream>

#include "ir/module.h"
#include "plan_export.h"
#include "runtime/run/bound_plan.h"

int main(int argc, char** argv) {
  using namespace lazuli;
  constexpr int64_t kCacheBytes = 1 << 20;
  require(argc == 4, "usage: bind_plan FILE CPU THREADS");
  Module module;
  module.parse((*llvm::MemoryBuffer::getFile(argv[1]))->getBuffer());
  auto [planned, symbols] = planExport(module.op(), argv[2]);
  runtime::Machine machine{planned.plan.isa, std::stoi(argv[3]), kCacheBytes};
  runtime::KernelTable noCode(planned.kernels.size());
  const runtime::BoundPlan bound(planned.plan, noCode, machine, symbols,
                                 /*areWeightsBorrowed=*/false, nullptr);
  std::cout << toString(bound);
  for (auto [step, own] : llvm::zip(planned.plan.steps, bound.steps))
    std::cout << std::format("busy {:.1f}\t{}\t{}\t{} {}\n", own->busyThreads, own->cost.operations,
                             step.bytes.evaluate(symbols), step.provenance.name, own->cost.detail);
}
