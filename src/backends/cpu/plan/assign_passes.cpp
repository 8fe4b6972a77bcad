#include <algorithm>
#include <map>
#include <set>

#include "backends/cpu/plan/loop_nest.h"

namespace lazuli::cpu {
namespace {

class PassAssigner {
 public:
  explicit PassAssigner(const Kernel& kernel)
      : old_(kernel), new_{kernel.loops, {}, {}, kernel.combinesPartials} {
    for (const Node& node : kernel.nodes) {
      int pass = 0;
      for (int input : node.inputs) pass = std::max(pass, ready_[input]);
      if (const Store* store = storeReadBy(node)) pass = ready_[store->value];
      ready_.push_back(pass + (node.kind == Node::Reduce));
    }
  }

  Kernel run(const std::function<bool(int)>& isRead) && {
    // Backwards, since only a later store can need an earlier one.
    for (auto old = old_.stores.rbegin(); old != old_.stores.rend(); ++old) {
      if (!isRead(old->slot) && !reloaded_.contains(old->slot)) continue;
      Store store = *old;
      store.pass = ready_[store.value];
      store.value = copy(store.value, store.pass);
      if (store.indirect >= 0) store.indirect = copy(store.indirect, store.pass);
      new_.stores.insert(new_.stores.begin(), store);
    }
    return std::move(new_);
  }

 private:
  const Store* storeReadBy(const Node& node) const {
    return node.kind == Node::Load ? old_.storeTo(node.slot) : nullptr;
  }

  int copy(int id, int pass) {
    if (auto known = copies_.find({id, pass}); known != copies_.end()) return known->second;
    Node node = old_.nodes[id];
    if (const Store* store = storeReadBy(node)) {
      if (!old_.isInner(*store) || ready_[store->value] == pass) return copy(store->value, pass);
      reloaded_.insert(node.slot);
    }
    if (node.kind == Node::Reduce) node.pass = ready_[id] - 1;
    for (int& input : node.inputs)
      input = copy(input, node.kind == Node::Reduce ? node.pass : pass);
    return copies_[{id, pass}] = new_.add(std::move(node));
  }

  const Kernel& old_;
  Kernel new_;
  std::vector<int> ready_;  // the first pass in which each node can be computed
  std::map<std::pair<int, int>, int> copies_;
  std::set<int> reloaded_;
};

}  // namespace

Kernel assignPasses(const Kernel& kernel, const std::function<bool(int)>& isRead) {
  Kernel result = PassAssigner(kernel).run(isRead);
  result.collapseLoops();
  return result;
}

}  // namespace lazuli::cpu
