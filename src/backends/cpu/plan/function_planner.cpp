// Walks a function in order and gives each op its treatment:
//
//   a view                      new strides, if its input is in memory
//   an element-wise op          a kernel if `StoragePolicy` says so, or else part of its users'
//   a reduction                 a kernel
//   concat, update, scatter     kernels that each write part of one slot
//   a concat onto a cache       kernels that write its new part
//   a matmul or a convolution   a hand-written step, with the bias that follows
//   attention, scan, argsort    a hand-written step, as for detection, FFTs and grouped matmuls
//   if, while                   a subplan for each region
//
// `Schedule` fuses the kernels as they come.

#include "backends/cpu/plan/function_planner.h"

#include <llvm/ADT/TypeSwitch.h>

#include "backends/cpu/plan/attention.h"
#include "backends/cpu/plan/composites.h"
#include "backends/cpu/plan/growth.h"
#include "backends/cpu/plan/hoist.h"
#include "backends/cpu/plan/kernel_builder.h"
#include "backends/cpu/plan/quantized.h"
#include "backends/cpu/plan/schedule.h"
#include "backends/cpu/plan/storage_policy.h"
#include "ir/location.h"
#include "ir/prim.h"
#include "passes/analysis.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

using prim::rankOf;
using prim::shapeOf;
using runtime::Slot;

Ints rowMajor(Value value) { return range(0, rankOf(value)); }
bool keepsRows(const Ints& order) { return order.back() == std::ssize(order) - 1; }
Size bytesOf(Value value) { return numel(shapeOf(value)) * byteWidth(prim::dtypeOf(value)); }

OwningOpRef<func::FuncOp> functionOf(Region& region) {
  Operation* owner = region.getParentOp();
  OpBuilder builder(owner->getContext());
  auto function = func::FuncOp::create(
      owner->getLoc(), "body",
      builder.getFunctionType(owner->getOperandTypes(), owner->getResultTypes()));
  function.getBody().takeBody(region);
  Operation* yield = function.front().getTerminator();
  OpBuilder(yield).create<func::ReturnOp>(yield->getLoc(), yield->getOperands());
  yield->erase();
  return function;
}

runtime::Provenance provenanceOf(Operation* op) {
  auto named = op->getLoc()->findInstanceOf<NameLoc>();
  StringRef name = named ? named.getName().getValue() : op->getName().stripDialect();
  name.consume_front("aten::");
  return {name.split('.').first.str(), lineOf(op->getLoc())};
}

class Planner {
 public:
  Planner(func::FuncOp function, const PlanOptions& options, KernelList& kernels)
      : function_(function), options_(options), kernels_(kernels) {}

  runtime::Plan run(std::span<const ArgumentRole> roles) && {
    std::vector<HoistedWork> hoisted;
    size_t inputs = function_.getNumArguments();
    prim::eraseDeadOps(function_.front());
    if (optimize_) hoisted = hoistStableWork(function_);
    prim::eraseDeadOps(function_.front());
    for (BlockArgument argument : function_.getArguments()) {
      size_t number = argument.getArgNumber();
      int slot = number < inputs ? schedule_.addSlot({Slot::Input, bytesOf(argument), int(number)})
                                 : prepare(hoisted[number - inputs], bytesOf(argument));
      views_[argument] = dense(argument, slot, rowMajor(argument));
    }

    std::vector<int> donors(function_.getNumResults(), -1);
    for (auto [input, role] : llvm::enumerate(roles)) {
      schedule_.slot(int(input)).isSpent = role.spent;
      if (role.resident && optimize_) residents_.insert(function_.getArgument(input));
      if (role.donatedTo >= 0) stateSlots_.insert(donors[role.donatedTo] = int(input));
    }
    for (Operation& op : function_.front()) planOp(&op);
    for (OpOperand& use : function_.front().getTerminator()->getOpOperands())
      if (grown_.contains(&use)) donors[use.getOperandNumber()] = -1;
    return std::move(schedule_).finish(donors, kernels_);
  }

 private:
  int addSubplan(func::FuncOp function, std::span<const ArgumentRole> roles = {}) {
    return schedule_.addSubplan(planFunction(function, roles, options_, kernels_));
  }

  int prepare(HoistedWork& work, Size bytes) {
    runtime::Preparation preparation{.inputs = work.inputs, .isWeight = work.isWeight};
    if (work.function) {
      std::string text;
      llvm::raw_string_ostream stream(text);
      work.function->print(stream, OpPrintingFlags().assumeVerified());
      preparation.recipe.add(text);
      if (!preparations_.contains(text)) preparations_[text] = addSubplan(*work.function);
      preparation.subplan = preparations_[text];
    }
    return schedule_.addPreparation(std::move(preparation), bytes);
  }

  void planOp(Operation* op) {
    schedule_.setProvenance(provenanceOf(op));
    llvm::TypeSwitch<Operation*>(op)
        .Case<prim::ReduceOp, prim::ConcatOp, prim::UpdateOp, prim::ScatterOp, prim::MatmulOp,
              prim::CompositeOp, prim::CheckOp, func::ReturnOp>(
            [&](auto typed) { planTyped(typed); })
        .Case<prim::IfOp, prim::WhileOp>([&](Operation*) { planControl(op); })
        .Case([&](prim::ConvOp conv) { planConvolution(conv, runtime::Convolution::Forward); })
        .Case([&](prim::ConvGradInputOp conv) {
          planConvolution(conv, runtime::Convolution::GradInput);
        })
        .Case([&](prim::ConvGradFilterOp conv) {
          planConvolution(conv, runtime::Convolution::GradFilter);
        })
        .Case([&](prim::ScanOp scan) {
          planStep(op, rowMajor(scan), [&](auto in, View out) {
            return runtime::Scan{in[0], scan.getFunction(), out};
          });
        })
        .Case([&](prim::ArgsortOp sort) {
          planStep(op, rowMajor(sort), [&](auto in, View out) {
            return runtime::Argsort{in[0], sort.getDescending(), out};
          });
        })
        .Case([&](prim::NmsOp nms) {
          planStep(op, rowMajor(nms), [&](auto in, View out) {
            return runtime::Nms{in[0], nms.getThreshold().convertToDouble(), out};
          });
        })
        .Case([&](prim::RoiAlignOp pool) {
          planStep(op, channelsLastOrder(4), [&](auto in, View out) {
            return runtime::RoiAlign{false, in[0], in[1], out, int64_t(pool.getSamples())};
          });
        })
        .Case([&](prim::RoiAlignGradOp pool) {
          planStep(op, channelsLastOrder(4), [&](auto in, View out) {
            return runtime::RoiAlign{true, out, in[1], in[0], int64_t(pool.getSamples())};
          });
        })
        .Default([&](Operation*) { planElementwise(op); });
  }

  /// An op whose step wants each operand in its `requiredOrder`, and writes its result in `order`.
  void planStep(Operation* op, const Ints& order,
                function_ref<runtime::Action(ArrayRef<View>, View)> make) {
    std::vector<View> operands;
    std::vector<int> reads;
    for (OpOperand& use : op->getOpOperands())
      reads.push_back(operands.emplace_back(operand(use, requiredOrder(use).value())).slot);
    View result = views_[op->getResult(0)] = allocate(op->getResult(0), order);
    schedule_.addAction(make(operands, result), reads, {result.slot});
  }

  void planControl(Operation* op) {
    std::vector<View> operands, results;
    std::vector<int> reads, writes;
    for (OpOperand& use : op->getOpOperands())
      reads.push_back(operands.emplace_back(operand(use, rowMajor(use.get()))).slot);
    for (Value result : op->getResults())
      writes.push_back(
          results.emplace_back(views_[result] = allocate(result, rowMajor(result))).slot);
    std::vector<int> bodies;
    std::vector<ArgumentRole> roles;
    for (int i = 0; isa<prim::WhileOp>(op) && i < std::ssize(results); ++i)
      roles.push_back({.donatedTo = i});
    for (Region& region : op->getRegions())
      bodies.push_back(addSubplan(*functionOf(region), roles));
    schedule_.addAction(runtime::Control{operands, bodies, results}, reads, writes);
  }

  void planElementwise(Operation* op) {
    require(isa_and_nonnull<prim::PrimDialect>(op->getDialect()) && op->getNumResults() == 1,
            "the CPU cannot run {}", op->getName().getStringRef().str());
    Value value = op->getResult(0);
    if (views_.contains(value) || prim::splatOf(value)) return;
    if (prim::isView(op) && (views_.contains(op->getOperand(0)) || joinsDimensions(op))) {
      Value input = op->getOperand(0);
      std::optional<View> view = applyView(op, inMemory(input));
      views_[value] = view ? *view : applyView(op, copy(input, rowMajor(input))).value();
    } else if (policy_.shouldStore(op) || (!optimize_ && !prim::isView(op))) {
      inMemory(value);
    }
  }

  void planTyped(prim::ReduceOp op) {
    KernelBuilder builder(views_, shapeOf(op.getInput()));
    KernelBuilder::Position position = builder.here();
    int total = builder.reduce(op.getFunction(), builder.element(op.getInput(), position));
    Ints order = builder.naturalOrder();
    View view = views_[op] = allocate(op, chooseOrder(op, order));
    for (int64_t dim : op.getDims()) {
      builder.markInner(dim);
      view.strides[dim] = 0;
    }
    schedule_.addKernel(std::move(builder).store(total, view, position, order), true);
  }

  /// One that extends an earlier concat copies that whole, and not in many thin strips.
  SmallVector<Value> piecesOf(prim::ConcatOp op) {
    SmallVector<Value> pieces = op.getInputs();
    prim::ConcatOp earlier = std::exchange(lastConcatOf_[pieces[0]], op);
    if (!optimize_ || !earlier || earlier.getDim() != op.getDim() ||
        !llvm::equal(earlier.getInputs(), ArrayRef(pieces).take_front(earlier.getNumOperands())))
      return pieces;
    pieces.erase(pieces.begin() + 1, pieces.begin() + earlier.getNumOperands());
    pieces[0] = earlier;
    return pieces;
  }

  void planGrowth(prim::ConcatOp op, OpOperand& returned) {
    const Ints order = growingOrder(op);
    View part = views_[op] = allocate(op, order);
    Slot& slot = schedule_.slot(part.slot);
    slot.kind = Slot::Output;
    slot.index = int(returned.getOperandNumber());
    slot.growth = growthOf(op);
    grown_.insert(&returned);
    for (auto [number, piece] : llvm::enumerate(op.getInputs())) {
      if (number > 0) write(piece, part, order, false);
      part.offset += shapeOf(piece)[op.getDim()] * part.strides[op.getDim()];
    }
  }

  void planTyped(prim::ConcatOp op) {
    if (residents_.contains(op.getInputs()[0]))
      if (OpOperand* returned = returnOfGrowingCache(op)) return planGrowth(op, *returned);
    SmallVector<Value> pieces = piecesOf(op);
    auto* largest = llvm::max_element(
        pieces, [](Value a, Value b) { return bytesOf(a).example() < bytesOf(b).example(); });
    Ints order = chooseOrder(op, naturalOrder(*largest));
    View part = views_[op] = allocate(op, order);
    for (Value input : pieces) {
      write(input, part, order, false);
      part.offset += shapeOf(input)[op.getDim()] * part.strides[op.getDim()];
    }
  }

  void planTyped(prim::UpdateOp op) {
    Ints order =
        chooseOrder(op, naturalOrder(prim::splatOf(op.getBase()) ? op.getSource() : op.getBase()));
    View whole = allocate(op, order);
    auto [source, part] = narrowestUpdate(op, whole, views_);
    continueState(op.getBase(), source, whole);
    views_[op] = whole;
    write(op.getBase(), whole, order, false);
    write(source, part, source == op.getSource() ? order : naturalOrder(source), false);
  }

  /// `result` may be written over a `base` that is donated, or was itself updated in a small part.
  /// So `source` must have read that by then.
  void continueState(Value base, Value source, const View& result) {
    constexpr int64_t kSmallPart = 4;
    auto stored = views_.find(base);
    const bool continues = stored != views_.end() && stateSlots_.contains(stored->second.slot);
    if (continues || kSmallPart * bytesOf(source).example() <= bytesOf(base).example())
      stateSlots_.insert(result.slot);
    if (!optimize_ || !continues) return;
    KernelBuilder builder(views_, shapeOf(source));
    builder.element(source, builder.here());
    if (!builder.reads(stored->second.slot)) return;
    View copied = copy(source, builder.naturalOrder());
    views_[source] = copied;
  }

  /// If the result must be row-major, a source in another order would be stored lane by lane.
  void transposeSourceFirst(prim::ScatterOp op) {
    Value source = op.getSource();
    const int64_t last = rankOf(source) - 1;
    if (!optimize_ || !views_.contains(source) || rankOf(op) < 3 || last < 2 ||
        op.getFollows().back() != last ||
        !transposesFaster(source, naturalOrder(source), rowMajor(source)) ||
        chooseOrder(op, channelsLastOrder(rankOf(op))) != rowMajor(op))
      return;
    View copied = copy(source, rowMajor(source));
    views_[source] = copied;
  }

  void planTyped(prim::ScatterOp op) {
    View view = allocate(op, rowMajor(op));
    continueState(op.getBase(), op.getSource(), view);
    transposeSourceFirst(op);
    KernelBuilder builder(views_, shapeOf(op.getSource()));
    int value = builder.element(op.getSource(), builder.here());
    KernelBuilder::Position position =
        builder.indexed(shapeOf(op), op.getIndices(), op.getFollows(), builder.here());
    Ints loops = builder.naturalOrder(), depth = inversePermutation(loops), order = rowMajor(op);
    // The innermost of the source's dimensions should be the result's too, if it is one of them.
    for (int64_t dim = 0; dim < rankOf(op); ++dim)
      if (!loops.empty() && op.getFollows()[dim] == loops.back())
        std::rotate(order.begin() + dim, order.begin() + dim + 1, order.end());
    order = chooseOrder(op, order);
    view = views_[op] = dense(op, view.slot, order);
    write(op.getBase(), view, order, false);
    for (int64_t loop : loops)
      if (!llvm::is_contained(op.getFollows(), loop)) builder.markInner(loop);
    if (!builder.hasNothingToClampTo(view.shape) && numel(shapeOf(op.getSource())) != 0)
      schedule_.addKernel(std::move(builder).store(value, view, position, loops, op.getFunction()),
                          false);
  }

  void planTyped(prim::MatmulOp op) {
    View lhs = operand(op.getLhsMutable(), rowMajor(op)),
         rhs = operand(op.getRhsMutable(), rowMajor(op));
    auto [value, bias] = withBias(op, rankOf(op) - 1);
    View result = views_[value] = allocate(value, chooseOrder(value, rowMajor(op), keepsRows));
    schedule_.addMatmul({lhs, rhs, bias, result});
  }

  void planQuantized(prim::CompositeOp op) {
    std::vector<View> operands;
    for (OpOperand& use : op->getOpOperands())
      operands.push_back(operand(use, channelsLastOrder(rankOf(use.get()))));
    Value sums = op.getResult(0);
    View result = views_[sums] = allocate(sums, channelsLastOrder(rankOf(sums)));
    schedule_.addQuantized(quantizedStep(op, operands, result));
  }

  void planTyped(prim::CompositeOp op) {
    if (isQuantizedStep(op)) return planQuantized(op);
    const bool isAttention = op.getKind().starts_with("attention");
    std::vector<View> operands, results;
    std::vector<int> reads, writes;
    for (OpOperand& use : op->getOpOperands()) {
      auto shared = views_.find(repeatedHeads(use));
      bool isShared = shared != views_.end() && accepts(use, shared->second);
      reads.push_back(
          operands.emplace_back(isShared ? shared->second : operand(use, rowMajor(use.get())))
              .slot);
    }
    for (Value result : op.getResults()) {
      View view = views_[result] =
          allocate(result, isAttention ? chooseOrder(result, rowMajor(result), keepsRows)
                                       : rowMajor(result));
      writes.push_back(results.emplace_back(view).slot);
    }
    schedule_.addAction(compositeStep(op, operands, results), reads, writes);
  }

  template <typename Op>
  void planConvolution(Op op, runtime::Convolution::Direction direction) {
    Ints channelsLast = channelsLastOrder(rankOf(op));
    View first = operand(op->getOpOperand(0), channelsLast),
         second = operand(op->getOpOperand(1), channelsLast);
    bool forward = direction == runtime::Convolution::Forward,
         forFilter = direction == runtime::Convolution::GradFilter;
    auto [value, bias] = forward ? withBias(op, 1) : Biased{op};
    View result = views_[value] =
        allocate(value, forFilter ? chooseOrder(value, rowMajor(op)) : channelsLast);
    runtime::Convolution conv{direction,
                              forward     ? first
                              : forFilter ? second
                                          : result,
                              forFilter ? result : second,
                              forward ? result : first,
                              bias,
                              op.getStrides().vec(),
                              op.getPadding().vec(),
                              op.getDilations().vec(),
                              int64_t(op.getGroups()),
                              options_.allowsWinograd};
    schedule_.addConvolution(std::move(conv));
  }

  void planTyped(prim::CheckOp op) {
    View culprit = inMemory(op.getCulprit());
    schedule_.addAction(
        runtime::Check{culprit, op.getMessage().str(), int64_t(op.getOrigin()), op.getAboutIndex()},
        {culprit.slot}, {});
  }

  void planTyped(func::ReturnOp op) {
    for (OpOperand& use : op->getOpOperands()) {
      if (grown_.contains(&use)) continue;
      Value value = use.get();
      View view = operand(use, rowMajor(value));
      const Slot& found = schedule_.slot(view.slot);
      if (found.kind != Slot::Temporary || view.offset != 0 || found.bytes != bytesOf(value))
        view = copy(value, rowMajor(value));
      schedule_.slot(view.slot).kind = Slot::Output;
      schedule_.slot(view.slot).index = int(use.getOperandNumber());
    }
  }

  struct Biased {
    Value value;
    std::optional<View> bias;
  };

  /// `product`, or its sum with a vector along `dim` if that is its only use and the vector is
  /// ready.
  Biased withBias(Value product, int64_t dim) {
    auto sum = product.hasOneUse() ? dyn_cast<prim::MapOp>(*product.user_begin()) : nullptr;
    if (!optimize_ || !sum || sum.getFunction() != Fn::Add) return {product};
    Value vector = passes::channelVector(sum.getOperand(sum.getOperand(0) == product), dim);
    if (auto reshape = vector ? vector.getDefiningOp<prim::ReshapeOp>() : nullptr)
      vector = reshape.getInput();
    auto stored = views_.find(vector);
    if (stored == views_.end() || !equivalentStrides(stored->second.shape, stored->second.strides,
                                                     contiguousStrides(stored->second.shape)))
      return {product};
    return {sum, stored->second};
  }

  static View dense(Value value, int slot, const Ints& order) {
    return {slot, prim::dtypeOf(value), shapeOf(value), denseStrides(shapeOf(value), order), 0};
  }

  View allocate(Value value, const Ints& order) {
    return dense(value, schedule_.addSlot({Slot::Temporary, bytesOf(value)}), order);
  }

  Ints naturalOrder(Value value) {
    KernelBuilder builder(views_, shapeOf(value));
    builder.element(value, builder.here());
    return builder.naturalOrder();
  }

  void write(Value value, const View& view, const Ints& order, bool fusable) {
    KernelBuilder builder(views_, shapeOf(value));
    KernelBuilder::Position position = builder.here();
    int node = builder.element(value, position);
    schedule_.addKernel(std::move(builder).store(node, view, position, order), fusable);
  }

  View copy(Value value, const Ints& order) {
    View view = allocate(value, order);
    write(value, view, order, true);
    return view;
  }

  View inMemory(Value value) {
    if (auto stored = views_.find(value); stored != views_.end()) return stored->second;
    Ints natural = naturalOrder(value), order = chooseOrder(value, natural);
    View view = copy(value, transposesFaster(value, natural, order) ? natural : order);
    return views_[value] = view;
  }

  /// A view that the user accepts, if need be of a copy in `order`. Later users share the copy.
  View operand(OpOperand& use, const Ints& order) {
    View view = inMemory(use.get());
    if (accepts(use, view)) return view;
    if (auto known = copies_.find(use.get()); known != copies_.end() && accepts(use, known->second))
      return known->second;
    view = copy(use.get(), order);
    return copies_[use.get()] = view;
  }

  func::FuncOp function_;
  const PlanOptions& options_;
  KernelList& kernels_;
  bool optimize_ = options_.optimize;
  Schedule schedule_{options_.isa, optimize_};
  Views views_, copies_;
  DenseMap<Value, prim::ConcatOp> lastConcatOf_;  // by the first piece
  DenseSet<Value> residents_;
  DenseSet<OpOperand*> grown_;  // results that extend an input
  StoragePolicy policy_{views_};
  std::map<std::string, int> preparations_;  // subplans, by their text
  DenseSet<int> stateSlots_;                 // donors, and the results of updates
};

}  // namespace

runtime::Plan planFunction(func::FuncOp function, std::span<const ArgumentRole> roles,
                           const PlanOptions& options, KernelList& kernels) {
  return Planner(function, options, kernels).run(roles);
}

}  // namespace lazuli::cpu
