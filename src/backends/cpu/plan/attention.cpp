#include "backends/cpu/plan/attention.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

StringRef roleOf(OpOperand& use) { return cast<prim::CompositeOp>(use.getOwner()).roleOf(use); }

/// The broadcast behind a value whose heads repeat, or null.
Value behindJoinedHeads(Value value) {
  auto join = value.getDefiningOp<prim::ReshapeOp>();
  auto repeat = join ? join.getInput().getDefiningOp<prim::BroadcastOp>() : nullptr;
  if (!repeat || prim::rankOf(value) < 3 || prim::rankOf(repeat) != prim::rankOf(value) + 1)
    return {};
  Shape joined = prim::shapeOf(repeat);
  joined.end()[-4] *= joined.end()[-3];
  joined.erase(joined.end() - 3);
  return same(joined, prim::shapeOf(value)) ? repeat.getResult() : Value();
}

/// `view`, with its heads in groups of `repeats`.
void splitHeads(View& view, Size groups, Size repeats) {
  Size stride = view.strides.end()[-3];
  view.shape.end()[-3] = repeats;
  view.shape.insert(view.shape.end() - 3, groups);
  view.strides.insert(view.strides.end() - 3, stride * repeats);
}

}  // namespace

bool isAttentionStep(prim::CompositeOp op) {
  if (op.getKind() != "attention" && op.getKind() != "attention_backward") return false;
  auto isFilled = [](Value value) { return numel(prim::shapeOf(value)) != 0; };
  auto isInFloat32 = [](Value value) { return prim::dtypeOf(value) == DType::Float32; };
  auto isUsed = [&](StringRef role) { return op.inputAs(role); };
  OpOperand* mask = op.inputAs("mask");
  DType maskType = mask ? widened(prim::dtypeOf(mask->get())) : DType::Bool;
  // Where a definition has folded, it leaves inputs out.
  return !op.getSettings().contains("mask") &&
         (maskType == DType::Bool || maskType == DType::Float32) &&
         llvm::all_of(op.getResults(), isInFloat32) && llvm::all_of(op.getInputs(), isFilled) &&
         isUsed("query") && isUsed("key") && isUsed("value") &&
         (op.getKind() == "attention" || isUsed("grad")) &&
         (isUsed("seed") || op.getSettings().getAs<FloatAttr>("dropout").getValue().isZero());
}

bool attentionAccepts(OpOperand& use, const View& view) {
  return view.shape.empty() || roleOf(use) == "seed" || view.shape.back().same(1) ||
         view.strides.back().same(1) || (roleOf(use) == "mask" && view.strides.back().same(0));
}

Value repeatedHeads(OpOperand& use) {
  if (roleOf(use) != "key" && roleOf(use) != "value") return {};
  auto op = cast<prim::CompositeOp>(use.getOwner());
  Value keys = behindJoinedHeads(op.inputAs("key")->get()),
        values = behindJoinedHeads(op.inputAs("value")->get());
  if (!keys || !values || !prim::shapeOf(keys).end()[-3].same(prim::shapeOf(values).end()[-3]))
    return {};
  return roleOf(use) == "key" ? keys : values;
}

runtime::Action attentionStep(prim::CompositeOp op, std::vector<View> operands,
                              std::vector<View> results) {
  auto viewOf = [&](StringRef role) -> View* {
    OpOperand* use = op.inputAs(role);
    return use ? &operands[use->getOperandNumber()] : nullptr;
  };
  View &query = *viewOf("query"), &key = *viewOf("key"), &value = *viewOf("value");
  View *mask = viewOf("mask"), *seed = viewOf("seed");
  if (mask) {
    Shape scores = query.shape;
    scores.back() = key.shape.end()[-2];
    *mask = broadcastView(*mask, scores);
  }
  const size_t rank = query.shape.size();
  if (const Shape grouped = (key.shape.size() > rank ? key : value).shape; grouped.size() > rank)
    for (std::vector<View>* views : {&operands, &results})
      for (View& view : *views)
        if (view.shape.size() == rank) splitHeads(view, grouped.end()[-4], grouped.end()[-3]);

  DictionaryAttr settings = op.getSettings();
  auto real = [&](StringRef name) { return settings.getAs<FloatAttr>(name).getValueAsDouble(); };
  runtime::AttentionInputs inputs{query,
                                  key,
                                  value,
                                  mask ? std::optional(*mask) : std::nullopt,
                                  seed ? std::optional(*seed) : std::nullopt,
                                  real("scale"),
                                  real("dropout"),
                                  settings.getAs<BoolAttr>("causal").getValue()};
  if (op.getKind() == "attention") return runtime::Attention{inputs, results[0]};
  return runtime::AttentionGradient{inputs, *viewOf("grad"), results[0], results[1], results[2]};
}

}  // namespace lazuli::cpu
