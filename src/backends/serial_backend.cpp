#include "backends/serial_backend.h"

#include <mutex>
#include <set>
#include <utility>

#include "ops/registry.h"

namespace lazuli {
namespace {

thread_local bool isInBackend = false;

/// This thread's turn to call a backend.
class Turn {
 public:
  explicit Turn(std::mutex& mutex) : lock_(mutex) {}
  ~Turn() { isInBackend = wasInBackend_; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  std::lock_guard<std::mutex> lock_;
  bool wasInBackend_ = std::exchange(isInBackend, true);
};

struct SerialBuffer : Buffer {
  /// Null stays null, for the caller to refuse.
  static BufferPtr around(BufferPtr inner, std::mutex& mutex) {
    return inner ? std::make_shared<SerialBuffer>(std::move(inner), mutex) : nullptr;
  }

  SerialBuffer(BufferPtr buffer, std::mutex& mutex)
      : inner(std::move(buffer)), mutex(mutex), bytes(inner->size()) {}

  size_t size() const override { return bytes; }
  void read(size_t offset, std::span<std::byte> destination) const override {
    Turn turn(mutex);
    inner->read(offset, destination);
  }
  std::byte* hostAddress() const override {
    Turn turn(mutex);
    return inner->hostAddress();
  }
  std::byte* sharedAddress() override {
    Turn turn(mutex);
    return inner->sharedAddress();
  }

  BufferPtr inner;
  std::mutex& mutex;
  size_t bytes;
};

class SerialExecutable : public Executable {
 public:
  SerialExecutable(std::unique_ptr<Executable> inner, std::mutex& mutex)
      : inner_(std::move(inner)), mutex_(mutex) {}
  ~SerialExecutable() override {
    Turn turn(mutex_);
    inner_.reset();
  }

  std::vector<BufferPtr> run(int device, std::span<const Argument> arguments,
                             std::span<const int64_t> symbols) override {
    std::vector<Argument> unwrapped(arguments.begin(), arguments.end());
    for (Argument& argument : unwrapped)
      if (auto* buffer = std::get_if<BufferPtr>(&argument))
        *buffer = BufferPtr(static_cast<SerialBuffer&>(**buffer).inner);
    Turn turn(mutex_);
    std::vector<BufferPtr> results = inner_->run(device, unwrapped, symbols);
    for (BufferPtr& result : results) result = SerialBuffer::around(std::move(result), mutex_);
    return results;
  }

 private:
  std::unique_ptr<Executable> inner_;
  std::mutex& mutex_;
};

/// What tracing asks is answered from a copy, so that it never waits for a run.
class SerialBackend : public Backend {
 public:
  explicit SerialBackend(std::unique_ptr<Backend> inner) : inner_(std::move(inner)) {
    for (const auto& [name, definition] : ops::opTable())
      if (std::string op = name.substr(0, name.find('.')); inner_->declines(op))
        declined_.insert(op);
  }

  std::string_view target() const override { return target_; }
  int deviceCount() const override { return deviceCount_; }
  bool declines(std::string_view opName) const override { return declined_.contains(opName); }
  std::string_view sharedDeviceType() const override { return sharedDeviceType_; }
  bool takesIntegerContractions() const override { return inner_->takesIntegerContractions(); }
  bool survivesFork() const override { return inner_->survivesFork(); }
  bool acceptsSymbolicSizes() const override { return acceptsSymbolicSizes_; }

  BufferPtr upload(int device, std::span<const std::byte> source) override {
    Turn turn(mutex_);
    return SerialBuffer::around(inner_->upload(device, source), mutex_);
  }
  BufferPtr uploadTensor(int device, std::span<const std::byte> source,
                         const BufferType& type) override {
    Turn turn(mutex_);
    return SerialBuffer::around(inner_->uploadTensor(device, source, type), mutex_);
  }
  BufferPtr share(int device, std::span<std::byte> memory) override {
    Turn turn(mutex_);
    return SerialBuffer::around(inner_->share(device, memory), mutex_);
  }
  void synchronize() override {
    Turn turn(mutex_);
    inner_->synchronize();
  }
  BufferPtr borrow(int device, std::span<std::byte> memory,
                   const std::shared_ptr<const void>& owner) override {
    Turn turn(mutex_);
    return SerialBuffer::around(inner_->borrow(device, memory, owner), mutex_);
  }

  std::unique_ptr<Executable> compile(Program& program,
                                      std::span<const ArgumentRole> roles) override {
    Turn turn(mutex_);
    return std::make_unique<SerialExecutable>(inner_->compile(program, roles), mutex_);
  }

 private:
  std::unique_ptr<Backend> inner_;
  const std::string target_{inner_->target()}, sharedDeviceType_{inner_->sharedDeviceType()};
  const int deviceCount_ = inner_->deviceCount();
  const bool acceptsSymbolicSizes_ = inner_->acceptsSymbolicSizes();
  std::set<std::string, std::less<>> declined_;
  std::mutex mutex_;
};

}  // namespace

std::unique_ptr<Backend> serialized(std::unique_ptr<Backend> backend) {
  return std::make_unique<SerialBackend>(std::move(backend));
}

void requireOutsideBackend() {
  require(!isInBackend,
          "a backend cannot itself use the lazy device, set_backend or Lazuli's torch.compile");
}

}  // namespace lazuli
