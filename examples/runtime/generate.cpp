// generate MODEL.lazuli COUNT
//
// Reads a line of token ids, and prints the COUNT likeliest ones that follow. It does so for each
// line. The model comes from build_language_model.py.

#include <lazuli/runtime.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <iterator>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

namespace {

using Clock = std::chrono::steady_clock;

void check(lazuli_error* error) {
  std::unique_ptr<lazuli_error, void (*)(lazuli_error*)> owned(error, lazuli_error_free);
  if (error) throw std::runtime_error(error->message);
}

int64_t nextToken(lazuli_session* session, const char* function, std::vector<int64_t> ids) {
  const int64_t shape[] = {1, int64_t(ids.size())};
  const lazuli_tensor input{LAZULI_INT64, 2, shape, ids.data()};
  lazuli_results* results = nullptr;
  check(lazuli_session_run(session, function, &input, 1, &results));
  const auto* logits = static_cast<const float*>(results->tensors[0].data);
  const int64_t best = std::max_element(logits, logits + results->tensors[0].shape[1]) - logits;
  lazuli_results_free(results);
  return best;
}

double rate(size_t tokens, Clock::time_point from, Clock::time_point to) {
  return double(tokens) / std::chrono::duration<double>(to - from).count();
}

void reply(lazuli_session* session, const std::vector<int64_t>& prompt, size_t count) {
  check(lazuli_session_reset(session));
  const auto start = Clock::now();
  std::vector<int64_t> tokens{nextToken(session, "prefill", prompt)};
  const auto first = Clock::now();
  while (tokens.size() < count) tokens.push_back(nextToken(session, "decode", {tokens.back()}));
  const auto last = Clock::now();
  for (int64_t token : tokens) std::cout << token << ' ';
  std::cout << std::endl;
  std::cerr << "tokens a second: " << rate(prompt.size(), start, first) << " for the prompt, and "
            << rate(tokens.size() - 1, first, last) << " after it\n";
}

}  // namespace

int main(int count, char** words) try {
  if (count != 3) throw std::runtime_error("give a model and a number of tokens");
  lazuli_model* model = nullptr;
  lazuli_session* session = nullptr;
  check(lazuli_model_load(words[1], &model));
  check(lazuli_session_create(model, 0, &session));
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream ids(line);
    const std::vector<int64_t> prompt{std::istream_iterator<int64_t>(ids), {}};
    if (!ids.eof()) throw std::runtime_error("expected token ids, not " + line);
    if (!prompt.empty()) reply(session, prompt, std::stoul(words[2]));
  }
  lazuli_session_free(session);
  lazuli_model_free(model);
} catch (const std::exception& error) {
  std::cerr << "generate: " << error.what() << '\n';
  return 1;
}
