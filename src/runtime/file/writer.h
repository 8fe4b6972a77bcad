#pragma once

#include "runtime/file/container.h"
#include "runtime/file/description.h"

namespace lazuli::runtime::file {

/// Writes a file from its weights on, and its header last.
class Writer {
 public:
  using Sink = std::function<void(size_t offset, std::span<const std::byte> bytes)>;

  Writer(Processor processor, Sink sink) : processor_(processor), sink_(std::move(sink)) {}

  /// Gives their offset among the weights.
  int64_t addWeights(std::span<const std::byte> bytes);
  void finish(const Description& description);

 private:
  void append(std::span<const std::byte> bytes);
  void padTo(size_t alignment);
  void flush();

  Processor processor_;
  Sink sink_;
  std::vector<std::byte> pending_ = std::vector<std::byte>(kHeaderBytes);
  size_t flushedBytes_ = 0, weightBytes_ = 0;
  Checksum weightChecksum_;
};

}  // namespace lazuli::runtime::file
