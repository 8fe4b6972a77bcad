// Threads share one graph cache. They compile at once, get their own errors, and wait for no
// compilation that they do not need.

#include <mlir/Pass/Pass.h>

#include <future>
#include <latch>

#include "backends/cpu/cpu_backend.h"
#include "engine/text_graph.h"

namespace {

using namespace lazuli;

constexpr int kThreads = 8, kRounds = 100;
constexpr int64_t kRows = 16, kWidth = 8;

TextGraph lookUpAnd(std::string_view op) {
  return TextGraph(std::format(R"(
func.func @main(%table: !torch.vtensor<[16,8],f32>, %ids: !torch.vtensor<[?],si64>) -> !torch.vtensor<[?,8],f32> {{
  %zero = torch.constant.int 0
  %rows = torch.aten.index_select %table, %zero, %ids : !torch.vtensor<[16,8],f32>, !torch.int, !torch.vtensor<[?],si64> -> !torch.vtensor<[?,8],f32>
  %result = torch.aten.{} %rows : !torch.vtensor<[?,8],f32> -> !torch.vtensor<[?,8],f32>
  return %result : !torch.vtensor<[?,8],f32>
}})",
                               op));
}

std::unique_ptr<Backend> oneWorker() {
  return cpu::createBackend({.optimize = true, .threads = [] { return 1; }});
}

/// Row `i` holds `-i`.
StoredTensor tableOn(Backend& backend) {
  std::vector<float> values;
  for (int row = 0; row < kRows; ++row) values.insert(values.end(), kWidth, float(-row));
  return {backend.upload(0, std::as_bytes(std::span(values))),
          DType::Float32,
          {kRows, kWidth},
          {0, 1},
          {},
          {.stable = true}};
}

void requireRow(GraphCache& cache, const TextGraph& graph, const StoredTensor& table, int64_t count,
                int64_t id) {
  std::vector<int64_t> ids(count, id);
  StoredTensor given{
      cache.backend().upload(0, std::as_bytes(std::span(ids))), DType::Int64, {count}, {0}};
  std::vector<float> values(count * kWidth);
  graph.run(cache, 0, {table, given}, [] { return 0; }, {})[0].buffer->read(
      0, std::as_writable_bytes(std::span(values)));
  for (float value : values) require(value == float(id), "got {}, not {}", value, id);
}

void testResultsAndErrors() {
  GraphCache cache(oneWorker());
  StoredTensor table = tableOn(cache.backend());
  const std::array graphs{lookUpAnd("abs"), lookUpAnd("neg")};
  auto serve = [&](int thread) {
    int failures = 0;
    for (int round = 0; round < kRounds; ++round) {
      try {
        requireRow(cache, graphs[round % 2], table, 1 + (round + thread) % 9,
                   thread ? thread : kRows);
      } catch (const CheckError&) {
        ++failures;
      }
      if (thread == 1 && round == kRounds / 2) cache.forgetGraphs();
    }
    require(failures == (thread ? 0 : kRounds), "thread {} failed {} times", thread, failures);
  };
  std::vector<std::future<void>> threads;
  for (int thread = 0; thread < kThreads; ++thread)
    threads.push_back(std::async(std::launch::async, serve, thread));
  for (std::future<void>& thread : threads) thread.get();
}

/// Its first compilation goes on only when it is told to.
struct StallingBackend : Backend {
  BufferPtr upload(int device, std::span<const std::byte> source) override {
    return inner->upload(device, source);
  }
  std::unique_ptr<Executable> compile(Program& program,
                                      std::span<const ArgumentRole> roles) override {
    if (compiles++ == 0) {
      hasBegun.count_down();
      mayEnd.wait();
    }
    return inner->compile(program, roles);
  }

  std::unique_ptr<Backend> inner = oneWorker();
  std::atomic<int> compiles = 0;
  std::latch hasBegun{1}, mayEnd{1};
};

void testOnlyThoseWhoNeedAGraphWait() {
  GraphCache cache(std::make_unique<StallingBackend>());
  auto& backend = static_cast<StallingBackend&>(cache.backend());
  StoredTensor table = tableOn(backend);
  const TextGraph slow = lookUpAnd("abs"), quick = lookUpAnd("neg");
  auto useSlow = [&] { requireRow(cache, slow, table, 3, 5); };
  std::future<void> first = std::async(std::launch::async, useSlow);
  backend.hasBegun.wait();
  std::future<void> second = std::async(std::launch::async, useSlow);
  requireRow(cache, quick, table, 3, 5);
  backend.mayEnd.count_down();
  first.get();
  second.get();
  require(backend.compiles == 2, "two graphs took {} compilations", backend.compiles.load());
}

}  // namespace

int main() {
  testResultsAndErrors();
  testOnlyThoseWhoNeedAGraphWait();
}
