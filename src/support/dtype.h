#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "support/error.h"

namespace lazuli {

/// Element types, numbered as PyTorch's `ScalarType`, which is how the torch dialect spells them.
enum class DType : uint8_t {
  UInt8 = 0,
  Int8 = 1,
  Int16 = 2,
  Int32 = 3,
  Int64 = 4,
  Float16 = 5,
  Float32 = 6,
  Float64 = 7,
  Bool = 11,
  BFloat16 = 15,
};

std::optional<DType> dtypeFromCode(int64_t code);
std::string toString(DType dtype);
int byteWidth(DType dtype);

inline bool isHalf(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
inline bool isFloat(DType dtype) {
  return isHalf(dtype) || dtype == DType::Float32 || dtype == DType::Float64;
}
inline bool isUnsigned(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Bool; }

/// The type in which arithmetic on `dtype` is done.
inline DType widened(DType dtype) { return isHalf(dtype) ? DType::Float32 : dtype; }

/// 0 for bool, 1 for integers, 2 for floating point.
inline int category(DType dtype) { return isFloat(dtype) ? 2 : int(dtype != DType::Bool); }

/// The signed integer type of the same width.
DType integerLike(DType dtype);
/// Of a floating-point type, with the bit that is not stored.
int mantissaBits(DType dtype);

/// `torch.promote_types`.
DType promoteTypes(DType a, DType b);

/// The range of an integer type or of bool.
int64_t lowestInteger(DType dtype);
int64_t highestInteger(DType dtype);

}  // namespace lazuli

template <>
struct std::formatter<lazuli::DType> : lazuli::ToStringFormatter<lazuli::DType> {};
