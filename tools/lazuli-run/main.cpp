// `lazuli-run`, which uses nothing of the runtime but its C interface.

#include <iostream>

#include "files.h"
#include "formats.h"
#include "invocation.h"

namespace lazuli::run {
namespace {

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
