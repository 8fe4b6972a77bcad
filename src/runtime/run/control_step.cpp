#include <cstring>

#include "runtime/run/run.h"
#include "runtime/steps/bind.h"

namespace lazuli::runtime {

Task bindStep(const Control& step, Binder& binder) {
  auto locate = [&](const std::vector<View>& views) {
    std::vector<std::pair<Address, size_t>> places;
    for (const View& view : views)
      places.emplace_back(binder.address(view),
                          binder.evaluate(numel(view.shape)) * byteWidth(view.dtype));
    return places;
  };
  return [bodies = step.bodies, from = locate(step.operands),
          to = locate(step.results)](const Frame& frame) {
    std::vector<Input> state;
    for (auto [address, bytes] : from)
      state.push_back({std::make_shared<HostBuffer>(std::span(address.in(frame), bytes))});
    // A loop's body may write over the state, which must then not be the operands themselves.
    for (size_t i = 0; bodies.size() == 1 && i < to.size(); ++i) {
      state[i].buffer = std::make_shared<HostBuffer>(from[i].second);
      std::memcpy(state[i].buffer->bytes().get(), from[i].first.in(frame), from[i].second);
    }
    auto holds = [&] { return *state[0].buffer->bytes() != std::byte(0); };
    auto advance = [&](int body) {
      Outputs yielded = frame.run->runSubplan(body, state);
      state.resize(std::max(state.size(), yielded.size()));
      for (size_t i = 0; i < yielded.size(); ++i) state[i].buffer = yielded[i];
    };
    if (bodies.size() == 2) advance(bodies[!holds()]);
    while (bodies.size() == 1 && holds()) advance(bodies[0]);
    for (size_t i = 0; i < to.size(); ++i)
      std::memcpy(to[i].first.in(frame), state[i].buffer->bytes().get(), to[i].second);
  };
}

}  // namespace lazuli::runtime
