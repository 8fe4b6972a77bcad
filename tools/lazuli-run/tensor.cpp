#include "tensor.h"

#include <bit>
#include <cstring>
#include <functional>

namespace lazuli::run {
namespace {

size_t bytesOf(lazuli_dtype dtype, std::span<const int64_t> shape) {
  size_t bytes = lazuli_dtype_size(dtype);
  for (int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) fail("its shape is impossible");
  return bytes;
}

std::string elementAt(lazuli_dtype dtype, const char* address) {
  auto as = [&]<typename T>(T value) { return std::memcpy(&value, address, sizeof(T)), value; };
  switch (dtype) {
    case LAZULI_UINT8: return std::to_string(as(uint8_t()));
    case LAZULI_INT8: return std::to_string(as(int8_t()));
    case LAZULI_INT16: return std::to_string(as(int16_t()));
    case LAZULI_INT32: return std::to_string(as(int32_t()));
    case LAZULI_INT64: return std::to_string(as(int64_t()));
    case LAZULI_FLOAT16: return std::format("{:g}", float(as(_Float16())));
    case LAZULI_BFLOAT16: return std::format("{:g}", std::bit_cast<float>(as(uint16_t()) << 16));
    case LAZULI_FLOAT32: return std::format("{}", as(float()));
    case LAZULI_FLOAT64: return std::format("{}", as(double()));
    default: return *address ? "true" : "false";
  }
}

}  // namespace

Tensor::Tensor(std::string name, const lazuli_tensor& source)
    : Tensor(std::move(name), source.dtype, {source.shape, source.shape + source.rank},
             {static_cast<const char*>(source.data),
              bytesOf(source.dtype, {source.shape, source.rank})}) {}

Tensor::Tensor(std::string name, lazuli_dtype dtype, std::vector<int64_t> shape,
               std::string_view bytes)
    : name(std::move(name)),
      dtype(dtype),
      shape(std::move(shape)),
      data(bytes.begin(), bytes.end()) {
  if (size_t needed = bytesOf(dtype, this->shape); needed != data.size())
    fail("it has {} bytes of data, but its shape needs {}", data.size(), needed);
}

std::string toString(const Tensor& tensor) {
  constexpr size_t kShown = 10;
  const size_t width = lazuli_dtype_size(tensor.dtype), count = tensor.data.size() / width;
  std::string text = std::format("{} [{}]\n ", lazuli_dtype_name(tensor.dtype),
                                 listOf(tensor.shape, std::identity()));
  for (size_t i = 0; i < std::min(count, kShown); ++i)
    text += " " + elementAt(tensor.dtype, &tensor.data[i * width]);
  return count > kShown ? text + " ..." : text;
}

}  // namespace lazuli::run
