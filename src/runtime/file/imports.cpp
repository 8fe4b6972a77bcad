#include "runtime/file/imports.h"

#include <cmath>
#include <cstring>
#include <utility>

namespace lazuli::runtime::file {
namespace {

// LLVM calls these where the C library is GNU's.
template <typename T>
void sineAndCosine(T x, T* sine, T* cosine) {
  *sine = std::sin(x), *cosine = std::cos(x);
}
template <typename T>
T powerOfTen(T x) {
  return std::pow(T(10), x);
}

template <typename Signature>
void* addressOf(Signature* function) {
  return reinterpret_cast<void*>(function);
}

}  // namespace

void* findImport(std::string_view name) {
#define BOTH(function, ...)                                                        \
  {#function, addressOf<double(double __VA_OPT__(, ) __VA_ARGS__)>(::function)}, { \
    #function "f", addressOf(::function##f)                                        \
  }
  static const std::pair<std::string_view, void*> imports[] = {
      BOTH(cos),
      BOTH(erf),
      BOTH(exp),
      BOTH(exp2),
      BOTH(expm1),
      BOTH(fmod, double),
      BOTH(ldexp, int),
      BOTH(log),
      BOTH(log1p),
      BOTH(log2),
      BOTH(pow, double),
      BOTH(sin),
      BOTH(sqrt),
      BOTH(tanh),
      {"exp10", addressOf(powerOfTen<double>)},
      {"exp10f", addressOf(powerOfTen<float>)},
      {"sincos", addressOf(sineAndCosine<double>)},
      {"sincosf", addressOf(sineAndCosine<float>)},
      {"memcpy", addressOf(std::memcpy)},
      {"memset", addressOf(std::memset)}};
#undef BOTH
  for (const auto& [known, address] : imports)
    if (known == name) return address;
  return nullptr;
}

}  // namespace lazuli::runtime::file
