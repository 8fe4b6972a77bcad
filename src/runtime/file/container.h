// A file is a header, the weights and the description, in this order.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <memory>
#include <span>

#include "support/error.h"

namespace lazuli::runtime::file {

/// A file that cannot be used.
class FileError : public Error {
 public:
  using Error::Error;
};

inline constexpr uint32_t kVersion = 1;
/// The weights begin after it, on a page of their own.
inline constexpr size_t kHeaderBytes = 4096;
inline constexpr std::array<char, 8> kMagic{'\x89', 'L', 'A', 'Z', 'U', 'L', 'I', '\n'};

enum class Processor : uint32_t { X86 = 1, Arm = 2 };
inline constexpr std::array<std::string_view, 3> kProcessorNames{"", "x86-64", "aarch64"};

static_assert(std::endian::native == std::endian::little);

/// Zeros follow it. In every version the first three fields stay where they are.
struct Header {
  std::array<char, 8> magic;
  /// Of the rest of the header's bytes, and then of the description.
  uint64_t checksum;
  uint32_t version;
  Processor processor;
  uint64_t weightBytes, descriptionBytes, weightChecksum;
};

/// A running XXH3 of 64 bits.
class Checksum {
 public:
  Checksum();
  Checksum& add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  std::shared_ptr<void> state_;
};

/// `header` has `kHeaderBytes`.
uint64_t checksumOf(std::span<const std::byte> header, std::span<const std::byte> description);

struct Parts {
  Header header;
  std::span<const std::byte> weights, description;
};

/// Checks all but the weights' bytes, which it does not touch. Throws `FileError`.
Parts split(std::span<const std::byte> file);

}  // namespace lazuli::runtime::file
