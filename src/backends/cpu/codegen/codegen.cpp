#include "backends/cpu/codegen/codegen.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <bit>

#include "backends/cpu/codegen/scalar_code.h"

using namespace mlir;

namespace lazuli::cpu {
namespace {

using Values = SmallVector<Value>;

/// Each node is emitted in the outermost loop that it can be, and as a vector only if it varies
/// along the vector loop.
class Generator {
 public:
  Generator(const LoopNest& nest, ImplicitLocOpBuilder& builder)
      : nest_(nest),
        builder_(builder),
        code_(builder),
        firstInner_(nest.firstInnerLoop()),
        counters_(nest.loops.size()),
        values_(nest.nodes.size()) {
    require(nest.loops.size() < 64, "a tensor has too many dimensions");
    for (const Node& node : nest.nodes) {
      uint64_t loops = node.hasAffine() ? loopsOf(node.at) : 0;
      for (int input : node.inputs) loops |= dependencies_[input];
      dependencies_.push_back(node.kind == Node::Reduce ? below(firstInner_) : loops);
    }
  }

  void run(StringRef name) {
    auto function = builder_.create<func::FuncOp>(
        name, builder_.getFunctionType({pointer_, pointer_, i64_, i64_}, {}));
    Block* entry = function.addEntryBlock();
    builder_.setInsertionPointToEnd(entry);
    auto fetch = [&](int table, Type type, int index) {
      return make<LLVM::LoadOp>(type, make<LLVM::GEPOp>(pointer_, type, entry->getArgument(table),
                                                        ValueRange(number(index))));
    };
    int pointers = 0;
    for (const Node& node : nest_.nodes) pointers = std::max(pointers, node.slot + 1);
    for (const Store& store : nest_.stores) pointers = std::max(pointers, store.slot + 1);
    for (int i = 0; i < pointers; ++i) pointers_.push_back(fetch(0, pointer_, i));
    for (int i = 0; i < nest_.parameterCount; ++i)
      parameters_[Size::symbol(i).identity()] = fetch(1, i64_, i);
    for (int node = 0; node < std::ssize(nest_.nodes); ++node) hoist(node, 0);
    emitItems(entry->getArgument(2), entry->getArgument(3));
    builder_.create<func::ReturnOp>();
  }

 private:
  static uint64_t below(size_t loop) { return (uint64_t(1) << loop) - 1; }
  static uint64_t loopsOf(const Affine& at) {
    uint64_t loops = 0;
    for (auto [i, stride] : llvm::enumerate(at.strides)) loops |= uint64_t(!stride.same(0)) << i;
    return loops;
  }
  bool varies(uint64_t loops) const {
    return nest_.vectorLoop >= 0 && (loops >> nest_.vectorLoop & 1);
  }

  template <typename Op, typename... Args>
  Value make(Args&&... args) {
    return builder_.createOrFold<Op>(std::forward<Args>(args)...);
  }
  Value number(int64_t value) { return code_.integer(i64_, value); }
  Value valueOf(Size size) {
    return size.isConstant() ? number(size.example()) : parameters_.at(size.identity());
  }
  VectorType vectorOf(Type element) const { return VectorType::get(nest_.lanes, element); }
  Value spread(Value value) {
    return isa<VectorType>(value.getType())
               ? value
               : make<vector::BroadcastOp>(vectorOf(value.getType()), value);
  }
  Value laneNumbers(Type element) {
    SmallVector<APInt> lanes;
    for (int lane = 0; lane < nest_.lanes; ++lane)
      lanes.emplace_back(element.getIntOrFloatBitWidth(), lane);
    return make<arith::ConstantOp>(DenseElementsAttr::get(vectorOf(element), lanes));
  }
  Value maskFor(Value start, Value end) {
    Value left = make<arith::MinSIOp>(make<arith::SubIOp>(end, start), number(nest_.lanes));
    Type word = builder_.getI32Type();
    return make<arith::CmpIOp>(arith::CmpIPredicate::slt, laneNumbers(word),
                               spread(make<arith::TruncIOp>(word, left)));
  }
  bool fillsVectors(Size extent) const {
    return extent.isConstant() && extent.example() % nest_.lanes == 0;
  }

  /// What the body emits is forgotten afterwards, as it is out of scope.
  Values loop(Value begin, Value end, int64_t step, ValueRange carried,
              function_ref<Values(Value, ValueRange)> body) {
    auto op = builder_.create<scf::ForOp>(begin, end, number(step), carried,
                                          [](OpBuilder&, Location, Value, ValueRange) {});
    OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPointToEnd(op.getBody());
    Values outside = values_;
    builder_.create<scf::YieldOp>(body(op.getInductionVar(), op.getRegionIterArgs()));
    values_ = outside;
    return op.getResults();
  }

  /// As in pooling. Its passes then share their loads, and the tests for padding.
  bool isSmallWindow() const {
    constexpr int64_t kMostTaps = 9;
    const Size taps = nest_.count(true);
    return !nest_.chunk && nest_.vectorLoop >= 0 && nest_.vectorLoop < int(firstInner_) &&
           taps.isConstant() && taps.example() <= kMostTaps;
  }

  Values unrolled(Size extent, Values carried, function_ref<Values(Value, ValueRange)> body) {
    for (int64_t counter = 0; counter < extent.example(); ++counter) {
      llvm::SaveAndRestore outside(values_);
      carried = body(number(counter), carried);
    }
    return carried;
  }

  void emitItems(Value begin, Value end) {
    auto forEach = [&](Value from, Value to, function_ref<void(Value)> body) {
      loop(from, to, 1, {}, [&](Value counter, ValueRange) { return body(counter), Values(); });
    };
    if (firstInner_ < 2 || nest_.vectorLoop < int(firstInner_))
      return forEach(begin, end, [&](Value item) { setCounters(item, firstInner_), emitItem(); });
    // The last loop over items is a real one, since a division would cost as much as a short row.
    Value count = make<arith::MaxSIOp>(valueOf(nest_.loops[firstInner_ - 1].extent), number(1));
    forEach(make<arith::DivUIOp>(begin, count),
            make<arith::DivUIOp>(make<arith::AddIOp>(end, make<arith::SubIOp>(count, number(1))),
                                 count),
            [&](Value outer) {
              setCounters(outer, firstInner_ - 1);
              Value first = make<arith::MulIOp>(outer, count);
              forEach(make<arith::MaxSIOp>(make<arith::SubIOp>(begin, first), number(0)),
                      make<arith::MinSIOp>(make<arith::SubIOp>(end, first), count),
                      [&](Value counter) { counters_[firstInner_ - 1] = counter, emitItem(); });
            });
  }

  /// Those of the first `loops`, from a number that counts through all of them.
  void setCounters(Value item, size_t loops) {
    for (size_t i = loops; i-- > 0;) {
      bool isVector = int(i) == nest_.vectorLoop;
      Value extent = valueOf(nest_.loops[i].extent);
      Value count = isVector
                        ? make<arith::DivUIOp>(make<arith::AddIOp>(extent, number(nest_.lanes - 1)),
                                               number(nest_.lanes))
                        : extent;
      counters_[i] = i == 0 ? item : make<arith::RemUIOp>(item, count);
      if (i > 0) item = make<arith::DivUIOp>(item, count);
      if (!isVector) continue;
      counters_[i] = make<arith::MulIOp>(counters_[i], number(nest_.lanes));
      if (!fillsVectors(nest_.loops[i].extent)) mask_ = maskFor(counters_[i], extent);
    }
  }

  void emitItem() {
    for (int pass = 0; pass < nest_.passes; ++pass) emitPass(pass);
    std::vector<const Store*> stores;
    for (const Store& store : nest_.stores)
      if (!nest_.isInner(store)) stores.push_back(&store);
    emitStores(stores);
  }

  struct Pass {
    std::vector<int> totals;
    std::vector<const Store*> stores;
  };

  DType totalType(const Node& reduction) const {
    const bool widens =
        nest_.sumsInDouble && reduction.fn == Fn::Add && reduction.dtype == DType::Float32;
    return widens ? DType::Float64 : reduction.dtype;
  }
  Value converted(Value value, DType from, DType to) {
    return from == to ? value : code_.apply(Fn::Cast, from, to, {value});
  }

  void emitPass(int index) {
    Pass pass;
    Values sums;
    for (auto [id, node] : llvm::enumerate(nest_.nodes)) {
      if (node.kind != Node::Reduce || node.pass != index) continue;
      pass.totals.push_back(int(id));
      Type type = code_.registerType(totalType(node));
      sums.push_back(
          code_.identity(node.fn, totalType(node), nest_.vectorLoop < 0 ? type : vectorOf(type)));
    }
    for (const Store& store : nest_.stores)
      if (nest_.isInner(store) && store.pass == index) pass.stores.push_back(&store);
    sums = emitLoops(pass, firstInner_, sums);
    for (auto [id, sum] : llvm::zip(pass.totals, sums)) {
      const Node& node = nest_.nodes[id];
      Value total = nest_.vectorLoop >= int(firstInner_) ? combineLanes(node, sum) : sum;
      values_[id] = converted(total, totalType(node), node.dtype);
    }
  }

  Values emitLoops(const Pass& pass, size_t level, ValueRange sums) {
    if (level == nest_.loops.size()) return emitBody(pass, sums);
    for (int total : pass.totals) hoist(nest_.nodes[total].inputs[0], below(level));
    for (const Store* store : pass.stores) hoist(store->value, below(level));
    Size extent = nest_.loops[level].extent;
    Value begin = number(0), end = valueOf(extent);
    if (nest_.chunk && level == firstInner_) {
      begin = make<arith::MulIOp>(counters_[0], valueOf(*nest_.chunk));
      end = make<arith::MinSIOp>(make<arith::AddIOp>(begin, valueOf(*nest_.chunk)), end);
    }
    auto body = [&](Value counter, ValueRange carried) {
      counters_[level] = counter;
      return emitLoops(pass, level + 1, carried);
    };
    if (int(level) != nest_.vectorLoop && isSmallWindow()) return unrolled(extent, sums, body);
    if (int(level) != nest_.vectorLoop) return loop(begin, end, 1, sums, body);
    if (fillsVectors(extent)) return loop(begin, end, nest_.lanes, sums, body);
    // Whole vectors, then at most one under a mask. A generic kernel is compiled with masks alone.
    Value whole =
        nest_.isGeneric
            ? begin
            : make<arith::SubIOp>(
                  end, make<arith::RemUIOp>(make<arith::SubIOp>(end, begin), number(nest_.lanes)));
    Values partial = nest_.isGeneric ? Values(sums) : loop(begin, whole, nest_.lanes, sums, body);
    return loop(whole, end, nest_.lanes, partial, [&](Value counter, ValueRange carried) {
      llvm::SaveAndRestore masked(mask_, maskFor(counter, end));
      return body(counter, carried);
    });
  }

  Values emitBody(const Pass& pass, ValueRange sums) {
    Values updated;
    for (auto [id, sum] : llvm::zip(pass.totals, sums)) {
      const Node& node = nest_.nodes[id];
      Value term = nest_.vectorLoop < 0 ? emit(node.inputs[0]) : spread(emit(node.inputs[0]));
      const DType dtype = totalType(node);
      Value next = code_.apply(node.fn, dtype, dtype, {sum, converted(term, node.dtype, dtype)});
      updated.push_back(mask_ ? make<arith::SelectOp>(mask_, next, sum) : next);
    }
    emitStores(pass.stores);
    return updated;
  }

  Value combineLanes(const Node& node, Value sum) {
    for (int64_t half = nest_.lanes / 2; half > 0; half /= 2) {
      Value low = make<vector::ShuffleOp>(sum, sum, range(0, half)),
            high = make<vector::ShuffleOp>(sum, sum, range(half, 2 * half));
      sum = code_.apply(node.fn, totalType(node), totalType(node), {low, high});
    }
    return make<vector::ExtractOp>(sum, 0);
  }

  /// Emits the parts of a node that depend on no loop but those that are `open`.
  void hoist(int id, uint64_t open) {
    llvm::BitVector wanted(id + 1), waits(id + 1);  // for a reduction that is still to come
    for (int i = 0; i <= id; ++i)
      waits[i] = !values_[i] && (nest_.nodes[i].kind == Node::Reduce ||
                                 llvm::any_of(nest_.nodes[i].inputs,
                                              [&](int input) { return waits.test(input); }));
    wanted.set(id);
    for (; id >= 0; --id) {
      const Node& node = nest_.nodes[id];
      if (!wanted[id] || values_[id] || node.kind == Node::Reduce) continue;
      if (!(dependencies_[id] & ~open) && !waits[id]) emit(id);
      for (int input : node.inputs) wanted.set(input);
    }
  }

  Value emit(int id) {
    if (!values_[id]) values_[id] = build(nest_.nodes[id], varies(dependencies_[id]));
    return values_[id];
  }

  Value build(const Node& node, bool isVector) {
    Type type = code_.registerType(node.dtype);
    if (node.kind == Node::Constant && nest_.isGeneric) {
      Value bits = valueOf(node.at.offset);
      if (!isFloat(node.dtype)) return narrowed(bits, type);
      Value real = make<arith::BitcastOp>(builder_.getF64Type(), bits);
      return type.isF64() ? real : make<arith::TruncFOp>(type, real);
    }
    if (node.kind == Node::Constant)
      return isFloat(node.dtype) ? code_.real(type, std::bit_cast<double>(node.bits))
                                 : code_.integer(type, node.bits);
    if (node.kind == Node::Index)
      return isVector ? perLane(node.at, type) : narrowed(firstLane(node.at), type);
    if (node.kind == Node::Load && node.isFetchedAhead) fetchAhead(node);
    if (node.kind == Node::Load)
      return load(access(node.slot, node.at, node.inputs.empty() ? -1 : node.inputs[0], node.dtype),
                  node.dtype);
    Values inputs;
    for (int input : node.inputs) inputs.push_back(isVector ? spread(emit(input)) : emit(input));
    return code_.apply(node.fn, nest_.nodes[node.inputs.back()].dtype, node.dtype, inputs);
  }

  Value narrowed(Value value, Type type) {
    return type == i64_ ? value : make<arith::TruncIOp>(type, value);
  }

  Value firstLane(const Affine& at) {
    Value sum = valueOf(at.offset);
    for (auto [counter, stride] : llvm::zip(counters_, at.strides))
      if (!stride.same(0))
        sum = make<arith::AddIOp>(sum, make<arith::MulIOp>(counter, valueOf(stride)));
    return sum;
  }

  Value perLane(const Affine& at, Type type) {
    Value stride = spread(narrowed(valueOf(at.strides[nest_.vectorLoop]), type));
    return make<arith::AddIOp>(spread(narrowed(firstLane(at), type)),
                               make<arith::MulIOp>(laneNumbers(type), stride));
  }

  struct Access {
    enum Kind : uint8_t { Scalar, Contiguous, Scattered } kind;
    Value address;
  };

  Access access(int slot, const Affine& at, int indirect, DType dtype) {
    bool scattered = indirect >= 0 && varies(dependencies_[indirect]);
    Access::Kind kind = scattered                              ? Access::Scattered
                        : !varies(loopsOf(at))                 ? Access::Scalar
                        : at.strides[nest_.vectorLoop].same(1) ? Access::Contiguous
                                                               : Access::Scattered;
    Value offset = kind == Access::Scattered ? perLane(at, i64_) : firstLane(at);
    if (indirect >= 0)
      offset = make<arith::AddIOp>(
          offset, kind == Access::Scattered ? spread(emit(indirect)) : emit(indirect));
    return {kind, make<LLVM::GEPOp>(ScalarCode::shapedLike(offset, pointer_),
                                    code_.memoryType(dtype), pointers_[slot], ValueRange(offset))};
  }

  void fetchAhead(const Node& node) {
    constexpr int64_t kRowsAhead = 12;
    Value ahead =
        make<arith::MulIOp>(valueOf(node.at.strides[firstInner_ - 1]), number(kRowsAhead));
    Value address = make<LLVM::GEPOp>(pointer_, code_.memoryType(node.dtype), pointers_[node.slot],
                                      ValueRange(make<arith::AddIOp>(firstLane(node.at), ahead)));
    constexpr int kRead = 0, kSecondCache = 2, kData = 1;
    builder_.create<LLVM::Prefetch>(address, kRead, kSecondCache, kData);
  }

  Value lanesInUse() { return mask_ ? mask_ : code_.integer(vectorOf(builder_.getI1Type()), 1); }

  Value load(const Access& from, DType dtype) {
    Type element = code_.memoryType(dtype),
         type = from.kind == Access::Scalar ? element : vectorOf(element);
    unsigned alignment = byteWidth(dtype);
    if (from.kind == Access::Scalar || (from.kind == Access::Contiguous && !mask_))
      return code_.fromMemory(make<LLVM::LoadOp>(type, from.address, alignment), dtype);
    Value zeros = make<arith::ConstantOp>(builder_.getZeroAttr(type));
    return code_.fromMemory(
        from.kind == Access::Contiguous
            ? make<LLVM::MaskedLoadOp>(type, from.address, mask_, zeros, alignment)
            : make<LLVM::masked_gather>(type, from.address, lanesInUse(), ValueRange(zeros),
                                        alignment),
        dtype);
  }

  void emitStores(const std::vector<const Store*>& stores) {
    // All values first, since a store may overwrite an input.
    for (const Store* store : stores) emit(store->value);
    for (const Store* store : stores) {
      DType dtype = nest_.nodes[store->value].dtype;
      Access to = access(store->slot, store->at, store->indirect, dtype);
      Value value = to.kind == Access::Scalar ? emit(store->value) : spread(emit(store->value));
      if (store->combine)
        value = code_.apply(*store->combine, dtype, dtype, {load(to, dtype), value});
      value = code_.toMemory(value, dtype);
      unsigned alignment = byteWidth(dtype);
      if (to.kind == Access::Scattered)
        builder_.create<LLVM::masked_scatter>(value, to.address, lanesInUse(), alignment);
      else if (to.kind == Access::Contiguous && mask_)
        builder_.create<LLVM::MaskedStoreOp>(value, to.address, mask_, alignment);
      else
        builder_.create<LLVM::StoreOp>(value, to.address, alignment);
    }
  }

  const LoopNest& nest_;
  ImplicitLocOpBuilder& builder_;
  ScalarCode code_;
  size_t firstInner_;
  Type i64_ = builder_.getI64Type(), pointer_ = LLVM::LLVMPointerType::get(builder_.getContext());
  std::vector<uint64_t> dependencies_;  // for each node, a bit for each loop
  Values pointers_, counters_, values_;
  std::map<std::pair<int64_t, uintptr_t>, Value> parameters_;
  Value mask_;  // the lanes in use, or null for all
};

}  // namespace

OwningOpRef<ModuleOp> generateKernel(MLIRContext& context, const LoopNest& nest, StringRef name) {
  context.loadDialect<arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect, math::MathDialect,
                      scf::SCFDialect, vector::VectorDialect>();
  OwningOpRef<ModuleOp> module = ModuleOp::create(UnknownLoc::get(&context));
  auto builder = ImplicitLocOpBuilder::atBlockEnd(module->getLoc(), module->getBody());
  Generator(nest, builder).run(name);
  return module;
}

}  // namespace lazuli::cpu
