// The safetensors format: the length of a header, that header in JSON, and the elements.

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "formats.h"

namespace lazuli::run {
namespace {

using Spelling = std::pair<std::string_view, lazuli_dtype>;
constexpr std::array<Spelling, 10> kSpellings{{{"U8", LAZULI_UINT8},
                                               {"I8", LAZULI_INT8},
                                               {"I16", LAZULI_INT16},
                                               {"I32", LAZULI_INT32},
                                               {"I64", LAZULI_INT64},
                                               {"F16", LAZULI_FLOAT16},
                                               {"BF16", LAZULI_BFLOAT16},
                                               {"F32", LAZULI_FLOAT32},
                                               {"F64", LAZULI_FLOAT64},
                                               {"BOOL", LAZULI_BOOL}}};

}  // namespace

std::vector<Tensor> decodeSafetensors(std::string_view file) {
  uint64_t length = UINT64_MAX;
  if (file.size() >= sizeof(length)) std::memcpy(&length, file.data(), sizeof(length));
  if (length > file.size() - std::min(file.size(), sizeof(length)))
    fail("it is neither a .npy nor a whole .safetensors file");
  const std::string_view data = file.substr(sizeof(length) + length);
  const auto header = nlohmann::json::parse(file.substr(sizeof(length), length));
  std::vector<Tensor> tensors;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const std::string type = entry.at("dtype");
    const auto* known = std::ranges::find(kSpellings, type, &Spelling::first);
    if (known == kSpellings.end()) fail("{} is of {}, a dtype that Lazuli lacks", name, type);
    const auto [begin, end] = entry.at("data_offsets").get<std::array<size_t, 2>>();
    if (begin > end || end > data.size()) fail("it is cut short within {}", name);
    tensors.emplace_back(name, known->second, entry.at("shape"), data.substr(begin, end - begin));
  }
  return tensors;
}

std::string encodeSafetensors(std::vector<Tensor> tensors) {
  // Then each is aligned, with no gaps.
  std::ranges::stable_sort(tensors, std::greater(),
                           [](const Tensor& each) { return lazuli_dtype_size(each.dtype); });
  auto header = nlohmann::json::object();
  size_t end = 0;
  for (const Tensor& tensor : tensors) {
    if (header.contains(tensor.name)) fail("two results or updates are called {}", tensor.name);
    header[tensor.name] = {
        {"dtype", std::ranges::find(kSpellings, tensor.dtype, &Spelling::second)->first},
        {"shape", tensor.shape},
        {"data_offsets", {end, end + tensor.data.size()}}};
    end += tensor.data.size();
  }
  std::string text = header.dump();
  text.append(-text.size() % sizeof(uint64_t), ' ');
  const uint64_t length = text.size();
  std::string file = std::string(reinterpret_cast<const char*>(&length), sizeof(length)) + text;
  for (const Tensor& tensor : tensors) file.append(tensor.data.data(), tensor.data.size());
  return file;
}

}  // namespace lazuli::run
