// What the writer and the reader of StableHLO share.
#pragma once

#include <map>
#include <string>

#include "support/function.h"

namespace lazuli::targets::stablehlo {

inline const std::map<Fn, std::string> kFunctionOps{{Fn::Cast, "convert"},
                                                    {Fn::Bitcast, "bitcast_convert"},
                                                    {Fn::Neg, "negate"},
                                                    {Fn::Abs, "abs"},
                                                    {Fn::Floor, "floor"},
                                                    {Fn::Ceil, "ceil"},
                                                    {Fn::Round, "round_nearest_even"},
                                                    {Fn::Sqrt, "sqrt"},
                                                    {Fn::Exp, "exponential"},
                                                    {Fn::Expm1, "exponential_minus_one"},
                                                    {Fn::Log, "log"},
                                                    {Fn::Log1p, "log_plus_one"},
                                                    {Fn::Sin, "sine"},
                                                    {Fn::Cos, "cosine"},
                                                    {Fn::Tanh, "tanh"},
                                                    {Fn::Add, "add"},
                                                    {Fn::Sub, "subtract"},
                                                    {Fn::Mul, "multiply"},
                                                    {Fn::Div, "divide"},
                                                    {Fn::Rem, "remainder"},
                                                    {Fn::Pow, "power"},
                                                    {Fn::Max, "maximum"},
                                                    {Fn::Min, "minimum"},
                                                    {Fn::And, "and"},
                                                    {Fn::Or, "or"},
                                                    {Fn::Xor, "xor"},
                                                    {Fn::Shl, "shift_left"},
                                                    {Fn::Shr, "shift_right_arithmetic"},
                                                    {Fn::Select, "select"}};

/// For unsigned integers.
inline constexpr const char* kLogicalShift = "shift_right_logical";

inline const std::map<Fn, std::string> kDirections{
    {Fn::Eq, "EQ"}, {Fn::Ne, "NE"}, {Fn::Lt, "LT"}, {Fn::Le, "LE"}};

// StableHLO's own attributes are text to us. These are the forms that the primitives need.

inline std::string direction(const std::string& name) { return "comparison_direction " + name; }
inline constexpr const char* kTotalOrder = "comparison_type TOTALORDER";
inline constexpr const char* kRowGather =
    "gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim "
    "= 1>";
inline constexpr const char* kRowScatter =
    "scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = "
    "[0], index_vector_dim = 1>";

inline constexpr const char* kByTransposed =
    "dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>";

inline std::string counting(int64_t count, const char* before = "") {
  std::string text = before;
  for (int64_t i = 0; i < count; ++i) text += (text.empty() ? "" : ", ") + std::to_string(i);
  return "[" + text + "]";
}

inline std::string matmulDimensions(int64_t rank) {
  std::string batch = counting(rank - 2);
  return "dot<" +
         (rank > 2
              ? "lhs_batching_dimensions = " + batch + ", rhs_batching_dimensions = " + batch + ", "
              : "") +
         "lhs_contracting_dimensions = [" + std::to_string(rank - 1) +
         "], rhs_contracting_dimensions = [" + std::to_string(rank - 2) + "]>";
}

inline std::string convolutionDimensions(int64_t rank) {
  std::string image = counting(rank - 2, "b, f");
  return "conv<" + image + "x" + counting(rank - 2, "o, i") + "->" + image + ">";
}

}  // namespace lazuli::targets::stablehlo
