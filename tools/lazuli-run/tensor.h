#pragma once

#include <lazuli/runtime.h>

#include <format>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace lazuli::run {

template <typename... Args>
[[noreturn]] void fail(std::format_string<Args...> format, Args&&... args) {
  throw std::runtime_error(std::format(format, std::forward<Args>(args)...));
}

/// In row-major order, and little-endian.
struct Tensor {
  Tensor(std::string name, const lazuli_tensor& source);
  /// Throws unless there are as many bytes as the shape needs.
  Tensor(std::string name, lazuli_dtype dtype, std::vector<int64_t> shape, std::string_view bytes);

  lazuli_tensor view() { return {dtype, shape.size(), shape.data(), data.data()}; }

  std::string name;  ///< Empty for one from a .npy file.
  lazuli_dtype dtype;
  std::vector<int64_t> shape;
  std::vector<char> data;
};

/// The texts that `describe` gives, with commas between them.
std::string listOf(const auto& all, const auto& describe) {
  std::string text;
  for (const auto& each : all)
    text += std::format("{}{}", text.empty() ? "" : ", ", describe(each));
  return text;
}

/// Its dtype, its shape and its first elements.
std::string toString(const Tensor& tensor);

}  // namespace lazuli::run
