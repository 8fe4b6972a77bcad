// The two kinds of node in the pending graph. Hold `graphLock()` to touch them.

#pragma once

#include <torch/csrc/lazy/backend/backend_data.h>

#include "engine/engine.h"
#include "engine/graph_lock.h"
#include "lazy/pending_work.h"
#include "lazy/typed_op.h"
#include "ops/define.h"

namespace lazuli::lazy {

using ltc::Value;

/// A buffer on the device. Its contents never change while a storage holds it.
struct DeviceData : ltc::BackendData {
  DeviceData(BufferPtr buffer, const GraphCache* maker, ltc::Shape shape, bool fresh)
      : BackendData({}, std::move(shape)), buffer(std::move(buffer)), maker(maker), fresh(fresh) {}

  Handle GetHandle() override { return reinterpret_cast<Handle>(buffer.get()); }
  void Assign(const BackendData& other) override {
    buffer = dynamic_cast<const DeviceData&>(other).buffer;
  }
  bool HasValue() const override { return bool(buffer); }

  /// Notes that the current work may read it when it runs, or go back to it.
  void lease();
  bool isLeasedToOthers() const;

  BufferPtr buffer;
  const GraphCache* maker;  ///< Only its backend can use the buffer in a graph.
  bool fresh;       ///< A graph wrote it and none has read it yet, so it may change in every step.
  int holders = 0;  ///< The storages whose contents it is, and the downloads under way.
  std::vector<std::weak_ptr<const PendingWork*>> leases;
};

/// A buffer, read as a contiguous tensor.
struct DataNode : ltc::Node {
  DataNode(std::shared_ptr<DeviceData> data, ltc::Shape shape);
  ltc::hash_t hash() const override { return shape().hash(/*bakeInSizes=*/true); }
  ltc::hash_t shapeHash() const override { return hash(); }

  std::shared_ptr<DeviceData> data;
};

/// Any op. It has an output for each result that is a tensor.
struct OpNode : ltc::Node {
  OpNode(TypedOpPtr typed, ltc::OpList operands);
  ~OpNode() override;
  ltc::hash_t hash() const override { return {call().structure.high(), call().structure.low()}; }
  ltc::hash_t shapeHash() const override { return hash(); }
  c10::ArrayRef<ltc::Shape> shapes() const override { return typed->shapes; }
  const ltc::Shape& shape(size_t output) const override { return typed->shapes.at(output); }
  const TracedOp& call() const { return typed->call; }

  TypedOpPtr typed;
  int64_t sequence;  ///< Nodes are numbered in the order of the program.
  std::shared_ptr<PendingWork> work = PendingWork::current().shared_from_this();

  static inline int64_t created = 0;
};

/// Null for an op, and for null.
const DataNode* asData(const ltc::Node* node);
Value dataValue(BufferPtr buffer, const GraphCache* maker, const ltc::Shape& shape, bool fresh);

inline Shape shapeOf(c10::IntArrayRef sizes) { return {sizes.begin(), sizes.end()}; }
/// Throws `Error` for a dtype that Lazuli lacks.
ops::Tensor typeOf(const ltc::Shape& shape);

/// Records an op with one result, whose parameters are some tensors and then the numbers in `rest`.
Value apply(std::string_view op, ltc::OpList tensors, const ops::Operand::List& rest);

Value full(const Shape& shape, const ops::Operand& number, at::ScalarType dtype);

}  // namespace lazuli::lazy
