#include "ops/builder/control.h"

#include <llvm/ADT/SetVector.h>

#include <bit>

#include "ir/prim.h"
#include "ops/builder/arithmetic.h"
#include "ops/builder/dims.h"
#include "ops/builder/emission.h"

using namespace mlir;

namespace lazuli::ops {
namespace {

using Body = std::function<Tensors(const Tensors&)>;

/// Fills a region that takes `operands` and yields the types of `model`, or its own if that is
/// null.
Tensors fill(Region& region, ValueRange operands, const Body& body, const Tensors* model) {
  Emission& emission = *currentEmission();
  OpBuilder::InsertionGuard guard(emission.builder);
  Location location = emission.location;
  Block* block = emission.builder.createBlock(&region);
  Tensors arguments;
  for (Value operand : operands)
    arguments.push_back(fromValue(block->addArgument(operand.getType(), location)));
  Tensors results = body(arguments);
  emission.location = location;
  if (model) {
    require(results.size() == model->size(), "gives {} results, and then {}", model->size(),
            results.size());
    for (auto [result, wanted] : llvm::zip(results, *model)) {
      require(result.dtype == wanted.dtype && result.shape == wanted.shape,
              "gives {} of shape {}, and then {} of shape {}", wanted.dtype, wanted.shape,
              result.dtype, result.shape);
      result = reshape(result, wanted.shape);
    }
  }
  emission.builder.create<prim::YieldOp>(location, llvm::map_to_vector(results, toValue));
  prim::eraseDeadOps(*block);
  return results;
}

/// Turns what the regions use from outside into further operands, and builds the op.
Tensors finish(OperationState& state, const Tensors& results) {
  OpBuilder& builder = currentEmission()->builder;
  llvm::SetVector<Value> outside;
  for (auto& region : state.regions)
    for (Operation& op : region->front())
      for (Value operand : op.getOperands())
        if (operand.getParentBlock() != &region->front()) outside.insert(operand);
  for (Value value : outside) {
    bool isConstant = value.getDefiningOp<prim::ConstantOp>();
    if (!isConstant) state.addOperands(value);
    for (auto& region : state.regions) {
      Value inside =
          isConstant ? OpBuilder(builder.getContext()).clone(*value.getDefiningOp())->getResult(0)
                     : Value(region->addArgument(value.getType(), state.location));
      if (isConstant) region->front().push_front(inside.getDefiningOp());
      value.replaceUsesWithIf(
          inside, [&](OpOperand& use) { return use.getOwner()->getBlock() == &region->front(); });
    }
  }
  for (const Tensor& result : results)
    state.addTypes(prim::tensorType(builder.getContext(), result.shape, result.dtype));
  Tensors built;
  for (Value result : builder.create(state)->getResults()) built.push_back(fromValue(result));
  return built;
}

Indexing rowIndexing(const Tensor& x, const Tensor& turn) {
  require(x.rank() > 0, "a tensor of rank 0 has no rows");
  return {{x.shape.begin() + 1, x.shape.end()}, range(-1, x.rank() - 1), {turn}};
}

}  // namespace

Tensors branch(const Tensor& condition, const std::function<Tensors()>& then,
               const std::function<Tensors()>& otherwise) {
  OperationState state(currentEmission()->location, prim::IfOp::getOperationName());
  state.addOperands(toValue(reshape(condition.to(DType::Bool), {})));
  Tensors results =
      fill(*state.addRegion(), state.operands, [&](const Tensors&) { return then(); }, nullptr);
  fill(*state.addRegion(), state.operands, [&](const Tensors&) { return otherwise(); }, &results);
  return finish(state, results);
}

Tensors loop(const Tensors& initial, const Body& body) {
  if (!currentEmission()) return body(initial);
  OperationState state(currentEmission()->location, prim::WhileOp::getOperationName());
  state.addOperands(llvm::map_to_vector(initial, toValue));
  return finish(state, fill(*state.addRegion(), state.operands, body, &initial));
}

Tensors countedLoop(const Tensor& count, const Tensors& initial,
                    const std::function<Tensors(const Tensor&, const Tensors&)>& body) {
  // A narrow counter needs no check for overflow in a target that has only those.
  Size::Range range = count.number ? std::get<Size>(*count.number).range() : Size::Range();
  DType dtype = range.high <= INT32_MAX ? DType::Int32 : DType::Int64;
  auto isTrue = [](const Tensor& flag) {
    std::optional<prim::Number> known =
        currentEmission() ? prim::splatOf(toValue(flag)) : std::nullopt;
    return known && std::visit([](auto number) { return number != 0; }, *known);
  };
  Tensors state = initial;
  bool neverBreaks = isTrue(state[0]);
  if (range.low < 1) state[0] = state[0] & (count > 0);
  state.insert(state.end(), {full({}, count, dtype), literal(Size(0), dtype)});
  state = loop(state, [&](const Tensors& now) {
    Tensors next = body(now.back().to(DType::Int64), {now.begin(), now.end() - 2});
    neverBreaks = neverBreaks && isTrue(next[0]);
    next.insert(next.end(), {now.end()[-2], now.back() + 1});
    next[0] = next[0] & (next.back() < now.end()[-2]);
    return next;
  });
  if (neverBreaks)
    toValue(state[0]).getDefiningOp()->setAttr(prim::kCounted,
                                               currentEmission()->builder.getUnitAttr());
  return {state.begin(), state.end() - 2};
}

Tensor doublingsTo(Size length) {
  if (length.isConstant())
    return int(std::bit_width(uint64_t(std::max<int64_t>(length.example(), 1) - 1)));
  return sumAll(((full({}, 1, DType::Int64) << iota(62)) < length).to(DType::Int64));
}

Tensor rowAt(const Tensor& x, const Tensor& turn) { return gather(x, rowIndexing(x, turn)); }

Tensor withRowAt(const Tensor& x, const Tensor& turn, const Tensor& row) {
  return scatter(x, rowIndexing(x, turn), row.to(x.dtype), {});
}

Size dataSize(const Tensor& count, bool mayBeNegative) {
  Emission* emission = currentEmission();
  require(emission && emission->sizeOfData && count.rank() == 0 && !isFloat(count.dtype),
          "expected a size that is known when compiling");
  return emission->sizeOfData(count.to(DType::Int64), mayBeNegative);
}

}  // namespace lazuli::ops
