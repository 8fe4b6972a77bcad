// `fuzz_loader COUNT runs|seconds SCRATCH SEED...` loads changed copies of files, whose checksums
// it has made right again. After a crash, SCRATCH holds the one at fault.

#include <lazuli/runtime.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>

#include "runtime/file/container.h"

namespace {

using namespace lazuli::runtime::file;

class Mutator {
 public:
  explicit Mutator(std::vector<std::string> seeds) : seeds_(std::move(seeds)) {}

  std::string next() {
    std::string file = seeds_[below(seeds_.size())];
    Header header = split(std::as_bytes(std::span(file))).header;
    const size_t start = kHeaderBytes + header.weightBytes;
    std::string description = file.substr(start);
    for (size_t count = 1 + below(1 << below(5)); count > 0; --count) change(description);
    file.replace(start, file.npos, description);
    header.descriptionBytes = description.size();
    if (below(100) == 0) reinterpret_cast<char*>(&header)[below(sizeof(header))] = char(random_());
    std::memcpy(file.data(), &header, sizeof(header));
    const auto bytes = std::as_bytes(std::span(file));
    header.checksum = checksumOf(bytes.first(kHeaderBytes), bytes.subspan(start));
    std::memcpy(file.data(), &header, sizeof(header));
    return file;
  }

 private:
  size_t below(size_t end) { return random_() % end; }

  void change(std::string& bytes) {
    constexpr std::string_view kOfSizes = "0123456789s*+-/(),";
    const size_t at = below(bytes.size()), length = std::min(1 + below(8), bytes.size() - at);
    const std::string& other = seeds_[below(seeds_.size())];
    switch (below(16)) {
      case 0: bytes.insert(at, length, '\0'); break;
      case 1: bytes.erase(at, length - 1); break;
      case 2:
      case 3: bytes.replace(at, length, length, "\0\xff\x7f\x80"[below(4)]); break;
      case 4:
      case 5:
        bytes.replace(at, length, other, other.size() - 8 - below(kHeaderBytes), length);
        break;
      case 6:
      case 7:
        if (size_t symbol = bytes.find("s0", at); symbol != bytes.npos)
          bytes[std::min(symbol + below(6), bytes.size() - 1)] = kOfSizes[below(kOfSizes.size())];
        break;
      case 8:
      case 9:
      case 10: bytes[at] = char(bytes[at] + below(9) - 4); break;
      case 11:
      case 12: bytes[at] = char(random_()); break;
      default: bytes[at] = char(bytes[at] ^ 1 << below(8));
    }
  }

  std::vector<std::string> seeds_;
  std::mt19937_64 random_;
};

bool succeeded(lazuli_error* error) {
  lazuli_error_free(error);
  return !error;
}

/// Does all that a program can without running the file's code.
void explore(const lazuli_model* model) {
  const lazuli_description& whole = *lazuli_model_describe(model);
  std::ostringstream text;
  auto print = [&](const lazuli_port* ports, size_t count) {
    for (const lazuli_port& port : std::span(ports, count)) {
      text << port.name << lazuli_dtype_name(port.dtype);
      for (size_t dim = 0; dim < port.rank; ++dim) text << port.shape[dim] << port.size_names[dim];
    }
  };
  for (const lazuli_function& function : std::span(whole.functions, whole.function_count)) {
    print(function.inputs, function.input_count);
    print(function.results, function.result_count);
  }
  print(whole.states, whole.state_count);
  succeeded(lazuli_model_verify(model));
  lazuli_session* session = nullptr;
  if (!succeeded(lazuli_session_create(model, 1, &session))) return;
  for (const lazuli_port& state : std::span(whole.states, whole.state_count)) {
    lazuli_results* value = nullptr;
    succeeded(lazuli_session_get_state(session, state.name, &value));
    lazuli_results_free(value);
  }
  lazuli_session_free(session);
}

}  // namespace

int main(int count, char** words) {
  lazuli::require(count > 4, "usage: fuzz_loader COUNT runs|seconds SCRATCH SEED...");
  std::vector<std::string> seeds;
  for (const char* path : std::span(words + 4, words + count))
    seeds.push_back((std::ostringstream() << std::ifstream(path).rdbuf()).str());
  Mutator mutator(std::move(seeds));
  const int limit = std::stoi(words[1]);
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(limit);
  int loaded = 0, refused = 0;
  while (words[2] == std::string_view("runs") ? loaded + refused < limit
                                              : std::chrono::steady_clock::now() < end) {
    std::remove(words[3]);  // rewriting it would wait for the disk
    std::ofstream(words[3], std::ios::binary) << mutator.next();
    lazuli_model* model = nullptr;
    ++(succeeded(lazuli_model_load(words[3], &model)) ? loaded : refused);
    if (model) explore(model);
    lazuli_model_free(model);
  }
  std::cout << loaded << " loaded, " << refused << " refused\n";
}
