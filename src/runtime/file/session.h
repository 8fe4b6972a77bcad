#pragma once

#include <random>

#include "runtime/file/model.h"

namespace lazuli::runtime::file {

/// An argument that a function does not take.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The caller's memory.
struct TensorView {
  DType dtype;
  std::span<const int64_t> shape;
  std::byte* data;
};

struct Tensor {
  DType dtype;
  Ints shape;
  std::shared_ptr<std::byte> data;
};

/// A model's state, and calls of its functions. If a method throws, nothing has changed.
class Session {
 public:
  Session(std::shared_ptr<const Model> model, int threads);

  /// Without a name it is the only function.
  std::vector<Tensor> run(std::optional<std::string_view> name, std::span<const TensorView> inputs);

  Tensor copyOfState(std::string_view name) const;
  void setState(std::string_view name, const TensorView& value);
  void reset() { std::ranges::fill(states_, nullptr); }
  void seed(uint64_t value) { generator_.emplace(value); }

 private:
  /// What the stages of one run share.
  struct Call {
    const Function& function;
    Ints symbols;
    Outputs inputs, values;
    std::shared_ptr<HostBuffer> key;
  };

  const Function& functionNamed(std::optional<std::string_view> name) const;
  int stateNamed(std::string_view name) const;
  std::shared_ptr<HostBuffer> copyOf(const std::byte* data, size_t bytes) const;
  std::shared_ptr<HostBuffer> bufferOf(const Operand& operand, Call& call);
  Outputs runStage(const Stage& stage, Call& call);

  std::shared_ptr<const Model> model_;
  Machine machine_;
  Outputs states_;  ///< Null for one that is still as in the file.
  std::optional<std::mt19937_64> generator_;
};

}  // namespace lazuli::runtime::file
