#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <string_view>

namespace lazuli {

/// A running 128-bit hash, wide enough to stand for what it was fed.
class Hash {
 public:
  Hash& add(uint64_t word) {
    low_ = mix(low_ ^ word) + high_;
    high_ = mix(high_ + word * 0x9e3779b97f4a7c15) ^ low_;
    return *this;
  }
  Hash& add(const Hash& other) { return add(other.low_).add(other.high_); }
  Hash& add(std::string_view text) { return add(std::hash<std::string_view>()(text)); }

  uint64_t low() const { return low_; }
  uint64_t high() const { return high_; }
  auto operator<=>(const Hash&) const = default;

 private:
  static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
  }

  uint64_t low_ = 1, high_ = 2;
};

}  // namespace lazuli
