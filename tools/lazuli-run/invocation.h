#pragma once

#include <algorithm>
#include <chrono>
#include <set>

#include "files.h"
#include "handles.h"
#include "options.h"

namespace lazuli::run {

using Clock = std::chrono::steady_clock;
using Ports = std::span<const lazuli_port>;

inline double millisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::string namesOf(const auto& all) {
  return listOf(all, [](const auto& each) { return each.name; });
}

inline const lazuli_function& chooseFunction(const lazuli_description& model,
                                             const Options& options) {
  const std::span all(model.functions, model.function_count);
  for (const lazuli_function& function : all)
    if (options.function ? options.function == function.name : all.size() == 1) return function;
  fail("{}choose one of {} with --function",
       options.function ? std::format("there is no function {}; ", *options.function) : "",
       namesOf(all));
}

/// One function of a model, with its inputs.
class Invocation {
 public:
  Invocation(const lazuli_model* model, const Options& options)
      : description_(*lazuli_model_describe(model)),
        function_(chooseFunction(description_, options)),
        ports_(function_.inputs, function_.input_count),
        session_(make(lazuli_session_free, lazuli_session_create, model, options.threads)),
        inputs_(ports_.size()) {
    if (options.seed) check(lazuli_session_seed(session_.get(), *options.seed));
  }

  void checkFitsNpy() const {
    if (function_.result_count != 1)
      fail("{} has {} results; write a .safetensors file", function_.name, function_.result_count);
    for (const lazuli_port& port : ports_)
      if (port.is_updated)
        fail("a .npy file cannot also hold the updated {}; write a .safetensors file", port.name);
  }

  void read(std::span<const std::string> files) {
    std::vector<Tensor> unnamed;
    for (const std::string& file : files)
      for (Tensor& tensor : readTensors(file))
        tensor.name.empty() ? unnamed.push_back(std::move(tensor)) : giveNamed(std::move(tensor));
    for (Tensor& tensor : unnamed) {
      auto free = std::ranges::find_if(inputs_, std::logical_not());
      if (free == inputs_.end()) refuse("more inputs");
      if (const lazuli_port& port = ports_[free - inputs_.begin()]; port.dtype == LAZULI_BFLOAT16)
        fail("{} is of bfloat16, which a .npy file cannot hold; give a .safetensors file",
             port.name);
      *free = std::move(tensor);
    }
    for (size_t i = 0; i < ports_.size(); ++i) {
      if (!inputs_[i]) refuse(std::format("no {}", ports_[i].name));
      inputs_[i]->name = ports_[i].name;
    }
  }

  Owned<lazuli_results> run() {
    std::vector<lazuli_tensor> views;
    for (std::optional<Tensor>& input : inputs_) views.push_back(input->view());
    return make(lazuli_results_free, lazuli_session_run, session_.get(), function_.name,
                views.data(), views.size());
  }

  std::vector<Tensor> named(const lazuli_results& results) const {
    std::vector<Tensor> tensors;
    for (size_t i = 0; i < results.count; ++i)
      tensors.emplace_back(function_.results[i].name, results.tensors[i]);
    for (size_t i = 0; i < ports_.size(); ++i)
      if (ports_[i].is_updated) tensors.push_back(*inputs_[i]);
    return tensors;
  }

  void appendState(std::vector<Tensor>& tensors) const {
    for (const lazuli_port& port : states())
      tensors.emplace_back(
          port.name,
          *make(lazuli_results_free, lazuli_session_get_state, session_.get(), port.name)->tensors);
  }

  /// Each run starts from the same state and inputs, so that a cache cannot fill up.
  std::vector<double> timesOf(std::vector<std::optional<Tensor>> inputs,
                              std::vector<Tensor> state) {
    constexpr double kMilliseconds = 1000;
    constexpr size_t kFewestRuns = 5;
    std::vector<double> times;
    for (auto start = Clock::now();
         times.size() < kFewestRuns || millisecondsSince(start) < kMilliseconds;) {
      for (size_t i = 0; i < ports_.size(); ++i)
        if (ports_[i].is_updated) inputs_[i] = inputs[i];
      for (Tensor& tensor : state) setState(tensor);
      const auto before = Clock::now();
      run();
      times.push_back(millisecondsSince(before));
    }
    std::ranges::sort(times);
    return times;
  }

  const std::vector<std::optional<Tensor>>& inputs() const { return inputs_; }
  bool updatesState() const { return function_.updates_state; }
  Ports states() const { return {description_.states, description_.state_count}; }

 private:
  [[noreturn]] void refuse(std::string_view got) const {
    fail("{} takes ({}), but got {}", function_.name, namesOf(ports_), got);
  }

  void setState(Tensor& tensor) {
    const lazuli_tensor view = tensor.view();
    check(lazuli_session_set_state(session_.get(), tensor.name.c_str(), &view));
  }

  /// An earlier run's output may be given for its state, so the names of results are passed over.
  void giveNamed(Tensor tensor) {
    auto isNamed = [&](const lazuli_port& port) { return port.name == tensor.name; };
    auto input = std::ranges::find_if(ports_, isNamed);
    const bool isState = std::ranges::any_of(states(), isNamed);
    if ((input != ports_.end() || isState) && !given_.insert(tensor.name).second)
      refuse(tensor.name + " twice");
    if (input != ports_.end()) return void(inputs_[input - ports_.begin()] = std::move(tensor));
    if (isState) return setState(tensor);
    for (const lazuli_function& each :
         std::span(description_.functions, description_.function_count))
      if (std::ranges::any_of(Ports(each.results, each.result_count), isNamed)) return;
    refuse("the unknown name " + tensor.name);
  }

  const lazuli_description& description_;
  const lazuli_function& function_;
  Ports ports_;
  Owned<lazuli_session> session_;
  std::vector<std::optional<Tensor>> inputs_;
  std::set<std::string> given_;
};

}  // namespace lazuli::run
