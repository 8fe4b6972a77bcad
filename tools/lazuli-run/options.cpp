#include "options.h"

#include <getopt.h>

#include <charconv>
#include <cstring>
#include <iostream>

namespace lazuli::run {
namespace {

constexpr std::string_view kUsage =
    R"(usage: lazuli-run MODEL.lazuli [INPUT ...] [OPTION ...]

Runs a file from `lazuli build`. The tensors of a .safetensors file go to the inputs and the state
of their names. .npy files go to the other inputs, in order.

  -o, --output FILE    .npy or .safetensors (default: print the results)
  -f, --function NAME  for a model that has several
      --threads N      default: one for each processor
      --seed N         for random ops
      --time           repeat the run for a second, and print how long it takes
      --describe       print the functions, with their inputs and results
      --verify         check the weights too
      --version
  -h, --help
)";

[[noreturn]] void refuse(const std::string& complaint) {
  if (!complaint.empty()) std::cerr << "lazuli-run: " << complaint << '\n';
  std::cerr << kUsage.substr(0, kUsage.find('\n') + 1);
  std::exit(2);
}

template <typename Integer>
Integer numberFor(const std::string& name, Integer least) {
  Integer number = 0;
  const char* end = optarg + std::strlen(optarg);
  if (auto [stop, error] = std::from_chars(optarg, end, number);
      error != std::errc() || stop != end || number < least)
    refuse(name + " takes a whole number from " + std::to_string(least) + ", not '" + optarg + "'");
  return number;
}

}  // namespace

Options parseOptions(int count, char** words) {
  constexpr option kKnown[] = {
      {"output", required_argument, nullptr, 'o'},  {"function", required_argument, nullptr, 'f'},
      {"threads", required_argument, nullptr, 'j'}, {"seed", required_argument, nullptr, 's'},
      {"time", no_argument, nullptr, 't'},          {"describe", no_argument, nullptr, 'd'},
      {"verify", no_argument, nullptr, 'v'},        {"version", no_argument, nullptr, 'V'},
      {"help", no_argument, nullptr, 'h'},          {}};
  Options options;
  for (int letter; (letter = getopt_long(count, words, "o:f:h", kKnown, nullptr)) != -1;) {
    switch (letter) {
      case 'o': options.output = optarg; break;
      case 'f': options.function = optarg; break;
      case 'j': options.threads = numberFor("--threads", 1); break;
      case 's': options.seed = numberFor<uint64_t>("--seed", 0); break;
      case 't': options.times = true; break;
      case 'd': options.describes = true; break;
      case 'v': options.verifies = true; break;
      case 'V': std::cout << "lazuli-run " LAZULI_VERSION "\n"; std::exit(0);
      case 'h': std::cout << kUsage; std::exit(0);
      default: refuse("");
    }
  }
  options.files.assign(words + optind, words + count);
  if (options.files.empty()) refuse("name a .lazuli file");
  return options;
}

}  // namespace lazuli::run
