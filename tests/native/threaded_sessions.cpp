// `threaded_sessions MODEL` runs a model of one [batch, 6] input on many threads, each with its own
// session, and then misuses the C interface.

#include <lazuli/runtime.h>

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <thread>
#include <vector>

namespace {

void expect(lazuli_error* error, std::string_view words = "") {
  if (words.empty() ? !error : error && std::string_view(error->message).find(words) != words.npos)
    return lazuli_error_free(error);
  std::cerr << "expected '" << words << "', but got '" << (error ? error->message : "") << "'\n";
  std::exit(1);
}

float lastResult(lazuli_session* session, int64_t rows) {
  std::vector<float> ones(rows * 6, 1);
  const int64_t shape[] = {rows, 6};
  const lazuli_tensor input{LAZULI_FLOAT32, 2, shape, ones.data()};
  lazuli_results* results = nullptr;
  expect(lazuli_session_run(session, nullptr, &input, 1, &results));
  const float last = static_cast<float*>(results->tensors[0].data)[rows * 3 - 1];
  lazuli_results_free(results);
  return last;
}

void misuse(lazuli_model* model, lazuli_session* session) {
  lazuli_results* results = nullptr;
  alignas(4) char bytes[28] = {};
  const int64_t good[] = {1, 6}, negative[] = {-1, 6}, huge[] = {INT64_MAX / 2, 6};
  auto run = [&](lazuli_tensor input, const char* name = nullptr) {
    return lazuli_session_run(session, name, &input, 1, &results);
  };
  expect(run({LAZULI_FLOAT32, 2, good, nullptr}), "the data of input is NULL");
  expect(run({LAZULI_FLOAT32, 2, good, bytes + 1}), "not aligned");
  expect(run({LAZULI_FLOAT32, 2, nullptr, bytes}), "no shape");
  expect(run({LAZULI_FLOAT32, 2, negative, bytes}), "input: the shape [-1, 6] has a negative size");
  expect(run({LAZULI_FLOAT32, 2, huge, bytes}), "too large");
  expect(run({99, 2, good, bytes}), "unknown dtype 99");
  expect(run({LAZULI_FLOAT32, 2, good, bytes}, "other"), "no function other; it has main");
  expect(lazuli_session_run(session, nullptr, nullptr, 0, &results), "but got 0 inputs");
  expect(lazuli_session_run(session, nullptr, nullptr, 1, &results), "inputs is NULL");
  expect(lazuli_session_run(nullptr, nullptr, nullptr, 0, &results), "the session is NULL");
  expect(lazuli_session_get_state(session, "other", &results), "no state other");
  expect(lazuli_session_create(model, -1, &session), "threads must be");
  expect(lazuli_model_load(nullptr, &model), "the path is NULL");
}

}  // namespace

int main(int, char** words) {
  lazuli_model* model = nullptr;
  expect(lazuli_model_load(words[1], &model));
  std::vector<lazuli_session*> sessions(4);
  for (lazuli_session*& session : sessions) expect(lazuli_session_create(model, 3, &session));
  misuse(model, sessions[0]);
  lazuli_model_free(model);
  const float expected = lastResult(sessions[0], 1);
  std::vector<std::jthread> threads;
  for (lazuli_session* session : sessions)
    threads.emplace_back([=] {
      for (int64_t rows = 1; rows < 200000; rows += rows / 8 + 1)
        if (std::abs(lastResult(session, rows) - expected) > 1e-5) std::exit(2);
      lazuli_session_free(session);
    });
}
