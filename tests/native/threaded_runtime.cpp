// Threads run one plan at once, at several sizes, and share its weight. It links no compiler.

#include <future>

#include "runtime/platform/host.h"
#include "runtime/run/loaded_plan.h"

namespace {

using namespace lazuli;
using namespace lazuli::runtime;

constexpr int64_t kDepth = 96, kColumns = 80;
constexpr int kThreads = 8, kRounds = 200;

/// `x @ w`, for any number of rows.
Plan product() {
  Size rows = Size::symbol(0);
  auto matrix = [](int slot, Size height, Size width) {
    return View{slot, DType::Float32, {height, width}, {width, 1}, 0};
  };
  Plan plan{.isa = hostInstructionSet(), .outputCount = 1};
  plan.slots = {{Slot::Input, rows * kDepth * 4, 0},
                {Slot::Input, kDepth * kColumns * 4, 1, -1},
                {Slot::Prepared, kDepth * kColumns * 4, 0},
                {Slot::Output, rows * kColumns * 4, 0}};
  plan.preparations = {{.inputs = {1}, .isWeight = true}};
  Matmul matmul{
      matrix(0, rows, kDepth), matrix(2, kDepth, kColumns), {}, matrix(3, rows, kColumns)};
  plan.steps = {{MatmulGroup{{matmul}}}};
  return plan;
}

std::shared_ptr<HostBuffer> filled(int64_t count, float value) {
  auto buffer = std::make_shared<HostBuffer>(count * sizeof(float));
  std::fill_n(reinterpret_cast<float*>(buffer->bytes().get()), count, value);
  return buffer;
}

void requireAll(HostBuffer& buffer, float value) {
  std::shared_ptr<std::byte> bytes = buffer.bytes();
  for (float each : std::span(reinterpret_cast<float*>(bytes.get()), buffer.size() / sizeof(float)))
    require(each == value, "got {}, not {}", each, value);
}

/// Gives the number of times that it had to pack the weight.
int serve(const LoadedPlan& plan, const std::shared_ptr<HostBuffer>& weight, int thread) {
  Statistics statistics;
  for (int round = 0; round < kRounds; ++round) {
    int64_t rows = 1 + (round * 7 + thread) % 100;
    std::vector<Input> inputs{{filled(rows * kDepth, float(thread))}, {weight}};
    Outputs outputs = plan.run(inputs, {hostMachine(1), {&rows, 1}, statistics});
    requireAll(*outputs[0], float(2 * thread * kDepth));
    if (round == kRounds / 2) requireAll(*weight, 2);
  }
  return statistics.packed;
}

}  // namespace

int main() {
  const LoadedPlan plan(product(), {});
  std::shared_ptr<HostBuffer> weight = filled(kDepth * kColumns, 2);
  std::vector<std::future<int>> threads;
  for (int thread = 0; thread < kThreads; ++thread)
    threads.push_back(
        std::async(std::launch::async, [&, thread] { return serve(plan, weight, thread); }));
  int packed = 0;
  for (std::future<int>& thread : threads) packed += thread.get();
  require(packed == 1, "the weight was packed {} times", packed);
}
