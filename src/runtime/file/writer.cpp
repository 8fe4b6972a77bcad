#include "runtime/file/writer.h"

#include <cstring>

#include "runtime/file/encoding.h"
#include "runtime/platform/host.h"
#include "runtime/platform/memory.h"

namespace lazuli::runtime::file {

/// It writes whole huge pages, which the system can then map as such.
void Writer::append(std::span<const std::byte> bytes) {
  weightChecksum_.add(bytes);
  weightBytes_ += bytes.size();
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kHugePage - pending_.size());
    pending_.insert(pending_.end(), bytes.data(), bytes.data() + count);
    bytes = bytes.subspan(count);
    if (pending_.size() == kHugePage) flush();
  }
}

void Writer::flush() {
  sink_(flushedBytes_, pending_);
  flushedBytes_ += pending_.size();
  pending_.clear();
}

void Writer::padTo(size_t alignment) {
  append(std::vector<std::byte>((alignment - weightBytes_ % alignment) % alignment));
}

int64_t Writer::addWeights(std::span<const std::byte> bytes) {
  padTo(kAlignment);
  append(bytes);
  return int64_t(weightBytes_ - bytes.size());
}

void Writer::finish(const Description& description) {
  padTo(kHeaderBytes);
  flush();
  const std::vector<uint8_t> encoded = encode(description);
  const std::span<const std::byte> tail = std::as_bytes(std::span(encoded));
  sink_(flushedBytes_, tail);
  const Header header{
      kMagic, 0, kVersion, processor_, weightBytes_, tail.size(), weightChecksum_.value()};
  std::vector<std::byte> page(kHeaderBytes);
  std::memcpy(page.data(), &header, sizeof(header));
  const uint64_t checksum = checksumOf(page, tail);
  std::memcpy(&page[offsetof(Header, checksum)], &checksum, sizeof(checksum));
  sink_(0, page);
}

}  // namespace lazuli::runtime::file
