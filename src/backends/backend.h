// What a front end needs from whatever runs its graphs. It is installed as <lazuli/backend.h>, and
// must include no other header of Lazuli's.
//
// Calls to a backend and its executables come one at a time, but a buffer may be destroyed on any
// thread. A failure is a `std::exception`.

#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace lazuli {

/// Bytes on a device. Graphs read and write them as contiguous tensors.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual size_t size() const = 0;
  virtual void read(size_t offset, std::span<std::byte> destination) const = 0;
  /// Null unless the host can use the bytes where they are.
  virtual std::byte* hostAddress() const { return nullptr; }
  /// For a backend that shares memory with PyTorch: where the bytes are, once they are ready. They
  /// stay there for as long as the buffer lives, and PyTorch may write to them.
  virtual std::byte* sharedAddress() { return nullptr; }
};
using BufferPtr = std::shared_ptr<Buffer>;

/// What a buffer is first read as.
struct BufferType {
  int dtype;  ///< As PyTorch numbers them.
  std::vector<int64_t> shape;

  bool operator==(const BufferType&) const = default;
};

/// A tensor, or a scalar or random key for a parameter of rank 0. A buffer is one that this backend
/// made on this device.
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
  /// It lives on the device, as the results will. They may be read by runs alone.
  bool resident = false;
  /// It is no tensor, but a number. So is each argument that has no role.
  bool isNumber = false;
};

/// An MLIR module with one function, in the backend's target. It lasts while `compile` runs.
class Program {
 public:
  virtual ~Program() = default;
  virtual std::string text() const = 0;
  virtual std::string bytecode() const = 0;
};

class Executable {
 public:
  virtual ~Executable() = default;
  /// Gives a buffer of its own for each result. `symbols` gives the values of the graph's symbolic
  /// sizes. If this throws, no argument has been changed. It may return before the results are
  /// ready.
  virtual std::vector<BufferPtr> run(int device, std::span<const Argument> arguments,
                                     std::span<const int64_t> symbols) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// "prim", "torch", "linalg", "tosa" or "stablehlo".
  virtual std::string_view target() const { return "prim"; }
  virtual int deviceCount() const { return 1; }
  /// An op that is declined, such as `aten::mm`, runs on PyTorch's CPU kernel instead.
  virtual bool declines(std::string_view /*opName*/) const { return false; }
  /// If not, or if its target is not prim, it gets a graph for each shape.
  virtual bool acceptsSymbolicSizes() const { return false; }
  /// Whether the child of a fork can use it.
  virtual bool survivesFork() const { return true; }
  /// Whether an export target's matmuls and convolutions of quantized operands are done in int8.
  virtual bool takesIntegerContractions() const { return true; }

  virtual BufferPtr upload(int device, std::span<const std::byte> source) = 0;
  /// For a device whose buffers have types. A graph may still read it as another.
  virtual BufferPtr uploadTensor(int device, std::span<const std::byte> source,
                                 const BufferType& /*type*/) {
    return upload(device, source);
  }
  /// Like `upload`, but the buffer may be the memory itself. That stays valid while `owner` is held
  /// or, if there is none, while the buffer is used.
  virtual BufferPtr borrow(int device, std::span<std::byte> memory,
                           const std::shared_ptr<const void>& /*owner*/) {
    return upload(device, memory);
  }

  /// The type of PyTorch's device, such as "cuda", whose memory it can use without a copy.
  virtual std::string_view sharedDeviceType() const { return ""; }
  /// Memory of that device, which is ready, and stays as it is while the buffer is used. It is only
  /// read.
  virtual BufferPtr share(int device, std::span<std::byte> memory) {
    return borrow(device, memory, nullptr);
  }

  /// Waits for every run, and throws the failure of one that had already returned.
  virtual void synchronize() {}

  /// `roles` describes the function's first arguments.
  virtual std::unique_ptr<Executable> compile(Program& program,
                                              std::span<const ArgumentRole> roles) = 0;
};

/// What Lazuli offers to a backend in a library. It lasts as long as the process.
class Host {
 public:
  virtual ~Host() = default;
  /// Adds to a counter of `torch._lazy.metrics`.
  virtual void count(const std::string& name, int64_t amount) = 0;
  /// Lazuli's own, for a backend whose target is prim to hand programs to.
  virtual std::unique_ptr<Backend> createCpuBackend() = 0;
};

}  // namespace lazuli

/// Its number changes with the layout of the classes above.
#define LAZULI_BACKEND_ENTRY "lazuli_backend_2"

/// Makes the library serve `Class`, which is constructed from a `Host&`.
#define LAZULI_BACKEND(Class)                                                                      \
  [[gnu::visibility("default")]] ::lazuli::Backend* createLazuliBackend(::lazuli::Host& host) asm( \
      LAZULI_BACKEND_ENTRY);                                                                       \
  ::lazuli::Backend* createLazuliBackend(::lazuli::Host& host) { return new Class(host); }
