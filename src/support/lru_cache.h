#pragma once

#include <list>
#include <optional>
#include <unordered_map>

#include "support/hash.h"

namespace lazuli {

/// A map that forgets the entry that was used longest ago when it grows past its capacity.
template <typename Value>
class LruCache {
 public:
  explicit LruCache(size_t capacity) : capacity_(capacity) {}

  Value* find(const Hash& key) {
    auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  Value& insert(const Hash& key, Value value) {
    if (Value* existing = find(key)) return *existing = std::move(value);
    makeRoom();
    entries_.emplace_front(key, std::move(value));
    index_[key] = entries_.begin();
    return entries_.front().second;
  }

  /// Gives the value that the next new key would push out, for the caller to destroy when it suits.
  std::optional<Value> makeRoom() {
    if (entries_.size() < capacity_) return {};
    Value oldest = std::move(entries_.back().second);
    index_.erase(entries_.back().first);
    entries_.pop_back();
    return oldest;
  }

  void clear() {
    index_.clear();
    entries_.clear();
  }

 private:
  using Entries = std::list<std::pair<Hash, Value>>;
  struct LowWord {
    size_t operator()(const Hash& key) const noexcept { return key.low(); }
  };

  size_t capacity_;
  Entries entries_;
  std::unordered_map<Hash, typename Entries::iterator, LowWord> index_;
};

}  // namespace lazuli
