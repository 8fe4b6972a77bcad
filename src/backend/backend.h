// What a front end needs from whatever runs its graphs.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

namespace lazuli {

class Module;

/// Bytes on a device. Graphs read and write them as contiguous tensors.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual void read(size_t offset, std::span<std::byte> destination) const = 0;
  /// Null unless the host can use the bytes where they are.
  virtual std::byte* hostAddress() const { return nullptr; }
};
using BufferPtr = std::shared_ptr<Buffer>;

/// A tensor, or a scalar or random key for a parameter of rank 0.
using Argument = std::variant<BufferPtr, int64_t, double>;

/// What a front end knows about a tensor argument beyond its type.
struct ArgumentRole {
  /// Expected to be the same buffer in the next run, so that work on it alone is worth keeping.
  bool stable = false;
  /// The result that takes its place, or -1. Nobody reads the buffer after a run that succeeds,
  /// so that result may be written over it.
  int donatedTo = -1;
  /// Nobody reads the buffer after a run has begun, so it may let go of its owner on the way.
  bool spent = false;
};

class Executable {
 public:
  virtual ~Executable() = default;
  /// `symbols` gives the values of the graph's symbolic sizes. If this throws, no argument has
  /// been changed.
  virtual std::vector<BufferPtr> run(int device, std::span<const Argument> arguments,
                                     std::span<const int64_t> symbols) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual int deviceCount() const { return 1; }
  /// An op that is declined, such as `aten::mm`, runs on PyTorch's CPU kernel instead.
  virtual bool declines(std::string_view /*opName*/) const { return false; }
  /// If not, it gets a graph for each shape.
  virtual bool acceptsSymbolicSizes() const { return false; }

  virtual BufferPtr upload(int device, std::span<const std::byte> source) = 0;
  /// Like `upload`, but the buffer may be the memory itself. That stays valid while `owner` is held
  /// or, if there is none, while the buffer is used.
  virtual BufferPtr borrow(int device, std::span<std::byte> memory,
                           const std::shared_ptr<const void>& /*owner*/) {
    return upload(device, memory);
  }

  /// `module` holds one function in the prim dialect, and may be rewritten. `roles` describes its
  /// first arguments.
  virtual std::unique_ptr<Executable> compile(Module& module,
                                              std::span<const ArgumentRole> roles) = 0;
};

}  // namespace lazuli
