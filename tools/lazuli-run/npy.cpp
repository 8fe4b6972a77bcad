// NumPy's format: a magic string, a version, a Python dictionary as text, and the elements.

#include <algorithm>
#include <array>
#include <cstring>
#include <regex>

#include "formats.h"

namespace lazuli::run {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::array<std::pair<std::string_view, lazuli_dtype>, 9> kNpyTypes{
    {{"u1", LAZULI_UINT8},
     {"i1", LAZULI_INT8},
     {"i2", LAZULI_INT16},
     {"i4", LAZULI_INT32},
     {"i8", LAZULI_INT64},
     {"f2", LAZULI_FLOAT16},
     {"f4", LAZULI_FLOAT32},
     {"f8", LAZULI_FLOAT64},
     {"b1", LAZULI_BOOL}}};

std::string entryOf(const std::string& header, std::string_view key, std::string_view pattern) {
  std::smatch match;
  if (!std::regex_search(header, match,
                         std::regex(std::format(R"(['"]{}['"] *: *{})", key, pattern))))
    fail("its header has no plain {}", key);
  return match[1];
}

/// From an order in which the first dimension varies fastest.
void makeRowMajor(Tensor& tensor) {
  const size_t width = lazuli_dtype_size(tensor.dtype);
  const std::vector<char> source = tensor.data;
  for (size_t number = 0; number < source.size() / width; ++number) {
    size_t rest = number, place = 0;
    for (int64_t size : tensor.shape) place = place * size + rest % size, rest /= size;
    std::memcpy(&tensor.data[place * width], &source[number * width], width);
  }
}

}  // namespace

bool isNpy(std::string_view file) { return file.starts_with(kNpyMagic); }

Tensor decodeNpy(std::string_view file) {
  constexpr size_t kLongestHeader = 10000, kLengthAt = 8;  // NumPy's own limit
  if (file.size() < kLengthAt + sizeof(uint32_t)) fail("it is cut short");
  const size_t lengthBytes = file[kNpyMagic.size()] == 1 ? 2 : 4, start = kLengthAt + lengthBytes;
  uint32_t length = 0;
  std::memcpy(&length, &file[kLengthAt], lengthBytes);
  if (length > std::min(file.size() - start, kLongestHeader)) fail("its header is damaged");
  const std::string header(file.substr(start, length)),
      type = entryOf(header, "descr", R"(['"]([^'"]{2,9})['"])"),
      sizes = entryOf(header, "shape", R"(\(([0-9L, ]{0,999})\))");
  auto known =
      std::ranges::find(kNpyTypes, type.substr(1), &decltype(kNpyTypes)::value_type::first);
  if (known == kNpyTypes.end()) fail("Lazuli has no dtype {}", type);
  std::vector<int64_t> shape;
  const std::regex number("[0-9]+");
  for (std::sregex_iterator next(sizes.begin(), sizes.end(), number), end; next != end; ++next)
    shape.push_back(std::strtoll(next->str().c_str(), nullptr, 10));

  Tensor tensor("", known->second, shape, file.substr(start + length));
  const auto width = ptrdiff_t(lazuli_dtype_size(tensor.dtype));
  for (auto at = tensor.data.begin(); type[0] == '>' && at != tensor.data.end(); at += width)
    std::reverse(at, at + width);
  if (entryOf(header, "fortran_order", "(True|False)") == "True") makeRowMajor(tensor);
  return tensor;
}

std::string encodeNpy(const Tensor& tensor) {
  constexpr size_t kAlignment = 64, kPrefixBytes = 10;
  auto known = std::ranges::find(kNpyTypes, tensor.dtype, &decltype(kNpyTypes)::value_type::second);
  if (known == kNpyTypes.end())
    fail("a .npy file cannot hold {}; write a .safetensors file", lazuli_dtype_name(tensor.dtype));
  std::string header =
      std::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}{}), }}", known->first,
                  listOf(tensor.shape, std::identity()), tensor.shape.size() == 1 ? "," : "");
  header.append(kAlignment - 1 - (kPrefixBytes + header.size()) % kAlignment, ' ') += '\n';
  return std::format("{}\1{}{}{}{}", kNpyMagic, '\0', char(header.size()), char(header.size() >> 8),
                     header)
      .append(tensor.data.data(), tensor.data.size());
}

}  // namespace lazuli::run
