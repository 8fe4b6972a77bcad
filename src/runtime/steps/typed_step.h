// For the steps that are templates over their element type.
#pragma once

#include "runtime/core/binder.h"

namespace lazuli::runtime {

/// `bind(T())`, where T is the C++ type of float32 or float64.
Task forFloat(DType dtype, const auto& bind) {
  return dtype == DType::Float64 ? Task(bind(double())) : Task(bind(float()));
}

/// The same for any dtype but those of half precision.
Task forNumber(DType dtype, const auto& bind) {
  switch (dtype) {
    case DType::Bool: return bind(bool());
    case DType::UInt8: return bind(uint8_t());
    case DType::Int8: return bind(int8_t());
    case DType::Int16: return bind(int16_t());
    case DType::Int32: return bind(int32_t());
    case DType::Int64: return bind(int64_t());
    default: return forFloat(dtype, bind);
  }
}

}  // namespace lazuli::runtime
