#include "backends/evaluator.h"

#include "backends/prim_program.h"

namespace lazuli {

targets::Evaluator evaluatorOn(std::shared_ptr<Backend> backend) {
  return [backend = std::move(backend)](const std::string& text,
                                        std::span<const targets::Weight> weights) {
    SizeScope withoutTheCallersGuards({});
    Module module;
    module.parse(text);
    PrimProgram program(module, text);
    std::vector<Argument> arguments;
    for (const targets::Weight& weight : weights)
      arguments.emplace_back(
          backend->borrow(0, {const_cast<std::byte*>(weight.data.get()), weight.bytes()}, nullptr));
    std::vector<ArgumentRole> roles(weights.size());
    std::vector<std::shared_ptr<const std::byte>> results;
    for (const BufferPtr& buffer : backend->compile(program, roles)->run(0, arguments, {}))
      results.emplace_back(buffer, buffer->hostAddress());
    return results;
  };
}

}  // namespace lazuli
