#include <cstring>

#include "runtime/program.h"
#include "runtime/steps.h"

namespace lazuli::runtime {

Step controlStep(std::vector<View> operands, std::vector<std::shared_ptr<Program>> bodies,
                 std::vector<View> results) {
  return [=](Binding& binding) -> Task {
    auto locate = [&](const std::vector<View>& views) {
      std::vector<std::pair<Binding::Address, size_t>> places;
      for (const View& view : views)
        places.emplace_back(binding.address(view),
                            numel(view.shape).evaluate(binding.symbols) * byteWidth(view.dtype));
      return places;
    };
    return [bodies, from = locate(operands), to = locate(results),
            symbols = Ints(binding.symbols.begin(), binding.symbols.end())](const Frame& frame) {
      std::vector<Input> state;
      for (auto [address, bytes] : from)
        state.push_back({std::make_shared<Buffer>(std::span(address.in(frame), bytes))});
      auto holds = [&] { return *state[0].buffer->data() != std::byte(0); };
      auto advance = [&](Program& body) {
        auto yielded = body.run(state, symbols, *frame.statistics);
        state.resize(std::max(state.size(), yielded.size()));
        for (size_t i = 0; i < yielded.size(); ++i) state[i].buffer = yielded[i];
      };
      if (bodies.size() == 2) advance(*bodies[!holds()]);
      while (bodies.size() == 1 && holds()) advance(*bodies[0]);
      for (size_t i = 0; i < to.size(); ++i)
        std::memcpy(to[i].first.in(frame), state[i].buffer->data(), to[i].second);
    };
  };
}

}  // namespace lazuli::runtime
