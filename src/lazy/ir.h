// The two kinds of node in the pending graph. Hold `graphLock()` to touch them.

#pragma once

#include <torch/csrc/lazy/backend/backend_data.h>
#include <torch/csrc/lazy/core/ir.h>

#include "engine/engine.h"
#include "engine/graph_lock.h"
#include "engine/trace.h"
#include "lazy/pending_work.h"
#include "ops/define.h"

namespace lazuli::lazy {

namespace ltc = torch::lazy;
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
  OpNode(TracedOp call, ltc::OpList operands, std::vector<ltc::Shape> shapes);
  ~OpNode() override;
  ltc::hash_t hash() const override { return {call.structure.high(), call.structure.low()}; }
  ltc::hash_t shapeHash() const override { return hash(); }

  TracedOp call;
  int64_t sequence;  ///< Nodes are numbered in the order of the program.
  std::shared_ptr<PendingWork> work = PendingWork::current().shared_from_this();
  bool hasCheck = false;  ///< Whether it can fail a run.

  static inline int64_t created = 0;
};

inline const DataNode* asData(const ltc::Node* node) { return dynamic_cast<const DataNode*>(node); }
Value dataValue(BufferPtr buffer, const GraphCache* maker, const ltc::Shape& shape, bool fresh);

inline Shape shapeOf(c10::IntArrayRef sizes) { return {sizes.begin(), sizes.end()}; }
/// Throws `Error` for a dtype that Lazuli lacks.
ops::Tensor typeOf(const ltc::Shape& shape);

/// Where the op that this thread is recording comes from.
struct Origin {
  Site site;
  bool scalarsVary = false;  ///< As an optimizer's do.
};
Origin& currentOrigin();

/// A result of an op, with the strides that eager would give it.
struct Result {
  Value value;  ///< Null for none.
  Shape strides;
};
/// `operands` has a value for each tensor among the arguments. Throws `Error` if the op refuses.
std::vector<Result> record(const ops::OpDefinition& op, ops::Operand::List arguments,
                           ltc::OpList operands);

/// Records an op with one result, whose parameters are some tensors and then `rest`.
Value apply(std::string_view op, ltc::OpList tensors, const ops::Operand::List& rest);

Value full(const Shape& shape, const ops::Number& number, at::ScalarType dtype);

}  // namespace lazuli::lazy
