#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace lazuli {

// name, spelling, number of operands, operands must be floating point
#define LAZULI_FUNCTIONS(X)       \
  X(Cast, "cast", 1, false)       \
  X(Bitcast, "bitcast", 1, false) \
  X(Neg, "neg", 1, false)         \
  X(Abs, "abs", 1, false)         \
  X(Floor, "floor", 1, true)      \
  X(Ceil, "ceil", 1, true)        \
  X(Round, "round", 1, true)      \
  X(Sqrt, "sqrt", 1, true)        \
  X(Exp, "exp", 1, true)          \
  X(Expm1, "expm1", 1, true)      \
  X(Log, "log", 1, true)          \
  X(Log2, "log2", 1, true)        \
  X(Log1p, "log1p", 1, true)      \
  X(Sin, "sin", 1, true)          \
  X(Cos, "cos", 1, true)          \
  X(Tanh, "tanh", 1, true)        \
  X(Erf, "erf", 1, true)          \
  X(Add, "add", 2, false)         \
  X(Sub, "sub", 2, false)         \
  X(Mul, "mul", 2, false)         \
  X(Div, "div", 2, false)         \
  X(Rem, "rem", 2, false)         \
  X(Pow, "pow", 2, true)          \
  X(Max, "max", 2, false)         \
  X(Min, "min", 2, false)         \
  X(And, "and", 2, false)         \
  X(Or, "or", 2, false)           \
  X(Xor, "xor", 2, false)         \
  X(Shl, "shl", 2, false)         \
  X(Shr, "shr", 2, false)         \
  X(Eq, "eq", 2, false)           \
  X(Ne, "ne", 2, false)           \
  X(Lt, "lt", 2, false)           \
  X(Le, "le", 2, false)           \
  X(Select, "select", 3, false)   \
  X(Threefry, "threefry", 4, false)

/// The scalar functions of `prim.map`. All are total: integer `Div` and `Rem` truncate and give
/// some value for a zero divisor, and shifts take their count modulo the width. `Max` and `Min`
/// propagate NaN, and `Round` sends ties to even. `Threefry` turns the two int32 words of a key
/// and the two of a counter into 32 random bits.
enum class Fn : uint8_t {
#define X(name, spelling, arity, floating) name,
  LAZULI_FUNCTIONS(X)
#undef X
};

struct FunctionInfo {
  std::string_view spelling;
  unsigned arity;
  bool needsFloat;
};

inline constexpr FunctionInfo kFunctions[] = {
#define X(name, spelling, arity, floating) {spelling, arity, floating},
    LAZULI_FUNCTIONS(X)
#undef X
};

inline const FunctionInfo& describe(Fn fn) { return kFunctions[int(fn)]; }

inline std::optional<Fn> parseFunction(std::string_view spelling) {
  for (const FunctionInfo& info : kFunctions)
    if (info.spelling == spelling) return Fn(&info - kFunctions);
  return {};
}

inline bool isComparison(Fn fn) { return fn >= Fn::Eq && fn <= Fn::Le; }
inline bool isBitwise(Fn fn) { return fn >= Fn::And && fn <= Fn::Shr; }

/// Whether `fn` can combine the elements of a reduction.
inline bool isCombiner(Fn fn) {
  return fn == Fn::Add || fn == Fn::Mul || fn == Fn::Max || fn == Fn::Min;
}

/// Whether `fn` costs enough that storing its result beats computing it twice.
inline bool isExpensive(Fn fn) {
  return (fn >= Fn::Sqrt && fn <= Fn::Erf) || fn == Fn::Pow || fn == Fn::Threefry;
}

}  // namespace lazuli
