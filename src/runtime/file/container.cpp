#include "runtime/file/container.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>

namespace lazuli::runtime::file {

Checksum::Checksum() : state_(std::make_shared<XXH3_state_t>()) {
  XXH3_64bits_reset(static_cast<XXH3_state_t*>(state_.get()));
}

Checksum& Checksum::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(static_cast<XXH3_state_t*>(state_.get()), bytes.data(), bytes.size());
  return *this;
}

uint64_t Checksum::value() const {
  return XXH3_64bits_digest(static_cast<XXH3_state_t*>(state_.get()));
}

uint64_t checksumOf(std::span<const std::byte> header, std::span<const std::byte> description) {
  return Checksum().add(header.subspan(offsetof(Header, version))).add(description).value();
}

Parts split(std::span<const std::byte> file) {
  if (file.empty()) throw FileError("it is empty");
  if (std::memcmp(file.data(), kMagic.data(), std::min(file.size(), kMagic.size())))
    throw FileError("it is no .lazuli file; lazuli.build and `lazuli build` make one");
  if (file.size() < kHeaderBytes) throw FileError("it is cut short, within its header");
  Header header;
  std::memcpy(&header, file.data(), sizeof(header));
  if (header.version > kVersion)
    throw FileError(std::format(
        "its format is version {}, and this runtime reads only version {}; upgrade the runtime",
        header.version, kVersion));
  const uint64_t rest = file.size() - kHeaderBytes;
  if (header.weightBytes > rest || header.descriptionBytes > rest - header.weightBytes)
    throw FileError(std::format("it is cut short or damaged: it has {} bytes, and should have {}",
                                file.size(),
                                kHeaderBytes + header.weightBytes + header.descriptionBytes));
  const Parts parts{header, file.subspan(kHeaderBytes, header.weightBytes),
                    file.subspan(kHeaderBytes + header.weightBytes)};
  if (parts.description.size() != header.descriptionBytes || header.version == 0 ||
      header.weightBytes % kHeaderBytes != 0 ||
      checksumOf(file.first(kHeaderBytes), parts.description) != header.checksum)
    throw FileError("it is damaged: its checksum does not match");
  return parts;
}

}  // namespace lazuli::runtime::file
