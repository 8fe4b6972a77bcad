// `lazuli-run`, which uses nothing of the runtime but its C interface.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <memory>
#include <set>

#include "files.h"
#include "formats.h"
#include "options.h"

namespace lazuli::run {
namespace {

using Clock = std::chrono::steady_clock;
using Ports = std::span<const lazuli_port>;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void check(lazuli_error* given) {
  if (Owned<lazuli_error> error(given, lazuli_error_free); error) fail("{}", error->message);
}

/// What a function of the C interface puts in its last argument.
template <typename T>
Owned<T> make(void (*free)(T*), auto* function, auto... arguments) {
  T* made = nullptr;
  check(function(arguments..., &made));
  return {made, free};
}

double millisecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::string namesOf(const auto& all) {
  return listOf(all, [](const auto& each) { return each.name; });
}

void printPorts(std::string_view kind, Ports ports, bool marksUpdates = false) {
  for (const lazuli_port& port : ports)
    std::cout << std::format("{} {}: {} [{}]{}\n", kind, port.name, lazuli_dtype_name(port.dtype),
                             listOf(std::span(port.size_names, port.rank), std::identity()),
                             marksUpdates && port.is_updated ? ", updated" : "");
}

void print(const lazuli_description& model) {
  for (const lazuli_function& function : std::span(model.functions, model.function_count)) {
    std::cout << "function " << function.name << '\n';
    printPorts("  input", {function.inputs, function.input_count}, /*marksUpdates=*/true);
    printPorts("  result", {function.results, function.result_count});
  }
  printPorts("state", {model.states, model.state_count});
  std::cout << "runs with " << model.instruction_set << '\n';
}

const lazuli_function& chooseFunction(const lazuli_description& model, const Options& options) {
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

void runFunction(const lazuli_model* model, const Options& options, Clock::time_point start) {
  std::optional<Format> format;
  if (options.output) format = checkOutput(*options.output, options.files);
  Invocation invocation(model, options);
  if (format == Format::Npy) invocation.checkFitsNpy();
  invocation.read(std::span(options.files).subspan(1));
  std::vector<std::optional<Tensor>> firstInputs;
  std::vector<Tensor> firstState;
  if (options.times) firstInputs = invocation.inputs(), invocation.appendState(firstState);

  const Owned<lazuli_results> results = invocation.run();
  const double first = millisecondsSince(start);
  std::vector<Tensor> tensors = invocation.named(*results);
  if (format == Format::Safetensors) {
    invocation.appendState(tensors);
    replaceFile(*options.output, encodeSafetensors(std::move(tensors)));
  } else if (format) {
    replaceFile(*options.output, encodeNpy(tensors[0]));
  } else if (!options.times) {
    for (const Tensor& tensor : tensors)
      std::cout << tensor.name << ": " << toString(tensor) << '\n';
  }
  if (options.times) {
    const std::vector<double> times = invocation.timesOf(firstInputs, firstState);
    std::cout << std::format("first result after {:.3f} ms\nmedian of {} runs {:.3f} ms\n", first,
                             times.size(), times[times.size() / 2]);
  } else if (format != Format::Safetensors && invocation.updatesState()) {
    std::cerr << "lazuli-run: the model's state was not kept; -o FILE.safetensors keeps it\n";
  }
}

void act(const Options& options) {
  const auto start = Clock::now();
  const Owned<lazuli_model> model =
      make(lazuli_model_free, lazuli_model_load, options.files[0].c_str());
  if (options.verifies) check(lazuli_model_verify(model.get()));
  if (options.describes) print(*lazuli_model_describe(model.get()));
  if (options.files.size() > 1 || options.output || options.times ||
      !(options.verifies || options.describes))
    runFunction(model.get(), options, start);
  else if (options.verifies)
    std::cout << options.files[0] << " is whole\n";
  if (!std::cout.flush()) fail("cannot write to the standard output");
}

}  // namespace
}  // namespace lazuli::run

int main(int count, char** words) {
  try {
    lazuli::run::act(lazuli::run::parseOptions(count, words));
  } catch (const std::exception& error) {
    std::cerr << "lazuli-run: " << error.what() << '\n';
    return 1;
  }
}
