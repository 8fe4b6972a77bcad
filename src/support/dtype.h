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
  Complex64 = 9,
  Complex128 = 10,
  Bool = 11,
  BFloat16 = 15,
};

/// Of those that primitives, backends and files have, which are the real ones.
std::optional<DType> dtypeFromCode(int64_t code);
/// Of those that the torch dialect has.
std::optional<DType> torchDTypeFromCode(int64_t code);
std::string toString(DType dtype);
int byteWidth(DType dtype);

inline bool isHalf(DType dtype) { return dtype == DType::Float16 || dtype == DType::BFloat16; }
inline bool isFloat(DType dtype) {
  return isHalf(dtype) || dtype == DType::Float32 || dtype == DType::Float64;
}
inline bool isComplex(DType dtype) {
  return dtype == DType::Complex64 || dtype == DType::Complex128;
}
inline bool isInexact(DType dtype) { return isFloat(dtype) || isComplex(dtype); }
inline bool isUnsigned(DType dtype) { return dtype == DType::UInt8 || dtype == DType::Bool; }

/// The type in which arithmetic on `dtype` is done.
inline DType widened(DType dtype) { return isHalf(dtype) ? DType::Float32 : dtype; }

/// 0 for bool, 1 for integers, 2 for floating point, 3 for complex numbers.
inline int category(DType dtype) {
  return isComplex(dtype) ? 3 : isFloat(dtype) ? 2 : int(dtype != DType::Bool);
}

/// That of a number's real part.
inline DType partType(DType dtype) {
  return !isComplex(dtype) ? dtype : dtype == DType::Complex64 ? DType::Float32 : DType::Float64;
}
/// The narrowest that holds a floating-point number.
inline DType complexType(DType dtype) {
  return dtype == DType::Float64 ? DType::Complex128 : DType::Complex64;
}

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
