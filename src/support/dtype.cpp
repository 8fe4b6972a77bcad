#include "support/dtype.h"

#include <array>
#include <limits>

namespace lazuli {
namespace {

struct Description {
  const char* name = nullptr;
  int bytes = 0;
};

constexpr std::array<Description, 16> kDescriptions{{
    {"uint8", 1},
    {"int8", 1},
    {"int16", 2},
    {"int32", 4},
    {"int64", 8},
    {"float16", 2},
    {"float32", 4},
    {"float64", 8},
    {},
    {"complex64", 8},
    {"complex128", 16},
    {"bool", 1},
    {},
    {},
    {},
    {"bfloat16", 2},
}};

}  // namespace

std::optional<DType> torchDTypeFromCode(int64_t code) {
  if (code < 0 || code >= std::ssize(kDescriptions) || !kDescriptions[code].name) return {};
  return DType(code);
}

std::optional<DType> dtypeFromCode(int64_t code) {
  std::optional<DType> dtype = torchDTypeFromCode(code);
  return dtype && !isComplex(*dtype) ? dtype : std::nullopt;
}

std::string toString(DType dtype) { return kDescriptions[int(dtype)].name; }

int byteWidth(DType dtype) { return kDescriptions[int(dtype)].bytes; }

DType integerLike(DType dtype) {
  int width = byteWidth(dtype);
  return width == 8   ? DType::Int64
         : width == 4 ? DType::Int32
         : width == 2 ? DType::Int16
                      : DType::Int8;
}

int mantissaBits(DType dtype) {
  return dtype == DType::Float64   ? 53
         : dtype == DType::Float32 ? 24
         : dtype == DType::Float16 ? 11
                                   : 8;
}

DType promoteTypes(DType a, DType b) {
  if (a == b) return a;
  if (isComplex(a) || isComplex(b)) return complexType(promoteTypes(partType(a), partType(b)));
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (byteWidth(a) != byteWidth(b)) return byteWidth(a) > byteWidth(b) ? a : b;
  return isFloat(a) ? DType::Float32 : DType::Int16;
}

int64_t lowestInteger(DType dtype) { return isUnsigned(dtype) ? 0 : -highestInteger(dtype) - 1; }

int64_t highestInteger(DType dtype) {
  if (isUnsigned(dtype)) return dtype == DType::Bool ? 1 : 255;
  return std::numeric_limits<int64_t>::max() >> (64 - 8 * byteWidth(dtype));
}

}  // namespace lazuli
