// Linalg on tensors. Integers are signless, and a check is a `cf.assert`.

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlowOps.h>
#include <mlir/Dialect/Linalg/IR/Linalg.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Tensor/IR/Tensor.h>

#include "ir/attributes.h"
#include "passes/expansion.h"
#include "support/check_message.h"
#include "targets/kept_ops.h"
#include "targets/linalg/scalars.h"
#include "targets/target.h"
#include "targets/translator.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using prim::dtypeOf;
using prim::rankOf;
using prim::shapeOf;
using Indices = SmallVector<AffineExpr>;

class LinalgTranslator : public Translator {
 public:
  using Translator::Translator;

  static bool takes(Operation* op) {
    // IREE loses the steps of an `insert_slice` whose result is padded.
    if (auto update = dyn_cast<prim::UpdateOp>(op))
      return same(update.getSteps(), Shape(rankOf(update), 1));
    auto composite = dyn_cast<prim::CompositeOp>(op);
    if (!composite || !isFloat(dtypeOf(op->getOperand(0)))) return false;
    if (composite.getKind() == "softmax") return composite.list("dims").size() == 1;
    return (composite.getKind() == "max_pool" || composite.getKind() == "sum_pool") &&
           composite.list("window").size() == 2;
  }

 private:
  using Translator::typeOf;
  using Body = function_ref<Value(ValueRange)>;

  /// An operand of a `linalg.generic`, and which element of it each iteration sees.
  struct Access {
    Value tensor;
    Indices indices;
  };

  RankedTensorType typeOf(const Shape& shape, DType dtype) override {
    return Translator::typeOf(shape, dtype == DType::UInt8 ? DType::Int8 : dtype);
  }

  Value extentOf(Value argument, int64_t dim) override {
    return builder_.create<tensor::DimOp>(argument, dim);
  }

  Values translate(Operation* op) override {
    return llvm::TypeSwitch<Operation*, Values>(op)
        .Case<prim::ConstantOp, prim::SizeOp, prim::IotaOp, prim::MapOp, prim::ReduceOp,
              prim::MatmulOp, prim::ConvOp, prim::ReshapeOp, prim::BroadcastOp, prim::TransposeOp,
              prim::SliceOp, prim::ReverseOp, prim::WindowsOp, prim::PadOp, prim::ConcatOp,
              prim::UpdateOp, prim::TakeOp, prim::PutOp>(
            [&](auto typed) { return Values{castTo(build(typed), typeOf(typed))}; })
        .Case<prim::IfOp, prim::WhileOp, prim::CheckOp, prim::BindOp, prim::CompositeOp>(
            [&](auto typed) { return build(typed); })
        .Default([](Operation* other) -> Values {
          fail("Linalg has no {}", other->getName().getStringRef().str());
        });
  }

  Operation* callKept(prim::CompositeOp op, StringAttr definition, ValueRange inputs,
                      TypeRange results) override {
    if (!definition) definition = declare(op, builder_.getFunctionType(inputs.getTypes(), results));
    return builder_.create<func::CallOp>(definition, results, inputs);
  }

  StringAttr declare(prim::CompositeOp op, FunctionType type) {
    auto module = op->getParentOfType<ModuleOp>();
    for (auto known : module.getOps<func::FuncOp>())
      if (known->getAttr(attribute::kOp) == op.getKindAttr() && known.getFunctionType() == type &&
          known->getAttr(attribute::kSettings) == op.getSettings())
        return known.getNameAttr();
    auto function = func::FuncOp::create(op.getLoc(), dottedName(op), type);
    function.setPrivate();
    function->setAttr(attribute::kOp, op.getKindAttr());
    function->setAttr(attribute::kSettings, op.getSettings());
    return SymbolTable(module).insert(function);
  }

  // ---- Pieces

  Value castTo(Value value, Type type) {
    return value.getType() == type ? value : builder_.create<tensor::CastOp>(type, value);
  }

  Value indexOf(Size size) {
    if (Value given = givenExtent(size)) return given;
    return size.fold<Value>(
        [&](int64_t number) -> Value { return builder_.create<arith::ConstantIndexOp>(number); },
        [&](int number) { return symbol(number); },
        [&](char operation, Value a, Value b, std::span<const Size>) {
          return operation == '+'   ? builder_.createOrFold<arith::AddIOp>(a, b)
                 : operation == '*' ? builder_.createOrFold<arith::MulIOp>(a, b)
                 : operation == 'm' ? builder_.createOrFold<arith::MaxSIOp>(a, b)
                                    : builder_.createOrFold<arith::FloorDivSIOp>(a, b);
        });
  }

  SmallVector<OpFoldResult> mixed(const Shape& sizes) {
    return llvm::map_to_vector(sizes, [&](Size size) {
      return size.isConstant() ? OpFoldResult(builder_.getIndexAttr(size.example()))
                               : indexOf(size);
    });
  }

  Type elementOf(DType dtype) { return typeOf({}, dtype).getElementType(); }
  Value empty(const Shape& shape, DType dtype) {
    return builder_.create<tensor::EmptyOp>(mixed(shape), elementOf(dtype));
  }

  Value number(prim::Number value, DType dtype) {
    return builder_.create<arith::ConstantOp>(
        splat(typeOf({}, dtype), value).getSplatValue<TypedAttr>());
  }

  Value scalar(Value original) {
    std::optional<prim::Number> known = prim::splatOf(original);
    return known ? number(*known, dtypeOf(original))
                 : builder_.create<tensor::ExtractOp>(lookup(original), ValueRange());
  }

  Value filled(const Shape& shape, DType dtype, prim::Number value) {
    return builder_.create<linalg::FillOp>(number(value, dtype), empty(shape, dtype)).getResult(0);
  }

  Indices loops(int64_t begin, int64_t end) {
    return llvm::map_to_vector(range(begin, end),
                               [&](int64_t dim) { return builder_.getAffineDimExpr(dim); });
  }

  /// The last access is the result's. The loops that it lacks are reductions.
  Value generic(int64_t count, ArrayRef<Access> accesses, Body body) {
    Values tensors;
    SmallVector<AffineMap> maps;
    // A number, such as a size, needs no tensor. The others' places are null.
    Values numbers;
    for (const Access& access : accesses) {
      auto boxed = access.tensor.getDefiningOp<tensor::FromElementsOp>();
      bool isNumber = boxed && access.indices.empty() && &access != &accesses.back();
      numbers.push_back(isNumber ? boxed.getElements()[0] : Value());
      if (isNumber) continue;
      tensors.push_back(access.tensor);
      maps.push_back(AffineMap::get(count, 0, access.indices, builder_.getContext()));
    }
    auto iterators = llvm::map_to_vector(range(0, count), [&](int64_t dim) {
      return maps.back().isFunctionOfDim(dim) ? utils::IteratorType::parallel
                                              : utils::IteratorType::reduction;
    });
    Value result = tensors.pop_back_val();
    auto op =
        builder_.create<linalg::GenericOp>(result.getType(), tensors, result, maps, iterators);
    tensors.push_back(result);
    auto elements =
        llvm::map_to_vector(tensors, [](Value tensor) { return getElementTypeOrSelf(tensor); });
    fillRegion(op.getRegion(), elements, [&](ValueRange scalars) {
      for (auto next = scalars.begin(); Value& number : numbers)
        if (!number) number = *next++;
      builder_.create<linalg::YieldOp>(body(numbers));
    });
    return op.getResult(0);
  }

  Value elementwise(Value result, SmallVector<Access> accesses, Body body) {
    accesses.push_back({empty(shapeOf(result), dtypeOf(result)), loops(0, rankOf(result))});
    return generic(rankOf(result), accesses, body);
  }

  Value copy(Value result, const Access& from) {
    return elementwise(result, {from}, [](ValueRange scalars) { return scalars[0]; });
  }

  Access throughBroadcast(Value original) {
    auto repeat = original.getDefiningOp<prim::BroadcastOp>();
    Value source = repeat ? repeat.getInput() : original;
    Access access{lookup(source), loops(rankOf(original) - rankOf(source), rankOf(original))};
    Shape from = shapeOf(source), to = shapeOf(original);
    for (auto [index, before, after] :
         llvm::zip(llvm::reverse(access.indices), llvm::reverse(from), llvm::reverse(to)))
      if (before.same(1) && !after.same(1)) index = builder_.getAffineConstantExpr(0);
    return access;
  }

  Value apply(Fn fn, DType dtype, ValueRange inputs) {
    return applyScalar(builder_, fn, dtype, elementOf(dtype), inputs);
  }

  /// Joins dimensions down to the finest runs that the two shapes share, and then splits those.
  Value reshape(Value x, const Shape& from, const Shape& to, DType dtype) {
    if (same(from, to)) return x;
    if (numel(from).same(0)) return empty(to, dtype);
    SmallVector<ReassociationIndices> joins, splits;
    Shape middle;
    for (size_t i = 0, j = 0; i < from.size() && j < to.size();) {
      auto [nextI, nextJ] = nextBorder(from, to, i, j);
      joins.emplace_back(llvm::to_vector(llvm::seq<int64_t>(int64_t(i), int64_t(nextI))));
      splits.emplace_back(llvm::to_vector(llvm::seq<int64_t>(int64_t(j), int64_t(nextJ))));
      middle.push_back(numel(permuted(to, {splits.back().begin(), splits.back().end()})));
      i = nextI, j = nextJ;
    }
    if (joins.size() < from.size()) x = builder_.create<tensor::CollapseShapeOp>(x, joins);
    x = castTo(x, typeOf(middle, dtype));
    if (splits.size() == to.size()) return x;
    return builder_.create<tensor::ExpandShapeOp>(typeOf(to, dtype), x, splits, mixed(to));
  }

  static std::pair<size_t, size_t> nextBorder(const Shape& from, const Shape& to, size_t first,
                                              size_t second) {
    Size before = 1;
    for (size_t i = first + 1; i < from.size(); ++i) {
      before *= from[i - 1];
      Size after = 1;
      for (size_t j = second + 1; j < to.size(); ++j)
        if ((after *= to[j - 1]).same(before)) return {i, j};
    }
    return {from.size(), to.size()};
  }

  Value pad(Value x, const Shape& shape, const Shape& low, const Shape& padded, DType dtype,
            Value fill) {
    if (same(shape, padded)) return x;
    Shape high;
    for (auto [extent, front, whole] : llvm::zip(shape, low, padded))
      high.push_back(whole - extent - front);
    return builder_.create<tensor::PadOp>(typeOf(padded, dtype), x, mixed(low), mixed(high), fill);
  }

  // ---- Primitives

  Value build(prim::ConstantOp op) {
    return builder_.create<arith::ConstantOp>(splat(typeOf(op), *prim::splatOf(op)));
  }

  Value build(prim::SizeOp op) {
    Value size =
        builder_.create<arith::IndexCastOp>(builder_.getI64Type(), indexOf(op.getValue()[0]));
    return builder_.create<tensor::FromElementsOp>(typeOf(op), size);
  }

  Value build(prim::IotaOp op) {
    return elementwise(op, {}, [&](ValueRange) {
      return builder_.create<arith::IndexCastOp>(elementOf(dtypeOf(op)),
                                                 builder_.create<linalg::IndexOp>(0));
    });
  }

  Value build(prim::MapOp op) {
    SmallVector<Access> accesses;
    for (Value input : op.getInputs())
      if (!prim::splatOf(input)) accesses.push_back(throughBroadcast(input));
    return elementwise(op, accesses, [&](ValueRange scalars) {
      Values inputs;
      auto next = scalars.begin();
      for (Value input : op.getInputs())
        inputs.push_back(prim::splatOf(input) ? scalar(input) : *next++);
      return applyScalar(builder_, op.getFunction(), dtypeOf(op.getInputs().back()),
                         elementOf(dtypeOf(op)), inputs);
    });
  }

  Value build(prim::ReduceOp op) {
    Shape shape = shapeOf(op), kept;
    Indices indices;
    for (int64_t dim = 0; dim < rankOf(op); ++dim) {
      if (llvm::is_contained(op.getDims(), dim)) continue;
      kept.push_back(shape[dim]);
      indices.push_back(builder_.getAffineDimExpr(dim));
    }
    DType dtype = dtypeOf(op);
    Value totals =
        generic(rankOf(op),
                {{lookup(op.getInput()), loops(0, rankOf(op))},
                 {filled(kept, dtype, prim::identityOf(op.getFunction(), dtype)), indices}},
                [&](ValueRange scalars) { return apply(op.getFunction(), dtype, scalars); });
    return reshape(totals, kept, shape, dtype);
  }

  Value build(prim::MatmulOp op) {
    DType dtype = dtypeOf(op);
    auto stacked = [](const Shape& shape) {
      return shape.size() == 2
                 ? shape
                 : Shape{numel({shape.begin(), shape.end() - 2}), shape.end()[-2], shape.back()};
    };
    if (Value rows = passes::untransposed(op.getRhs())) {
      Values factors{lookup(op.getLhs()), lookup(rows)};
      auto product =
          builder_.create<linalg::MatmulOp>(factors, filled(shapeOf(op), dtype, int64_t(0)));
      SmallVector<AffineMap> maps = product.getIndexingMapsArray();
      maps[1] = maps[1].getSubMap({1, 0});
      product.setIndexingMapsAttr(builder_.getAffineMapArrayAttr(maps));
      return product.getResult(0);
    }
    Values factors;
    for (Value factor : op->getOperands())
      factors.push_back(
          reshape(lookup(factor), shapeOf(factor), stacked(shapeOf(factor)), dtypeOf(factor)));
    Value zeros = filled(stacked(shapeOf(op)), dtype, int64_t(0));
    Value product = rankOf(op) == 2
                        ? builder_.create<linalg::MatmulOp>(factors, zeros).getResult(0)
                        : builder_.create<linalg::BatchMatmulOp>(factors, zeros).getResult(0);
    return reshape(product, stacked(shapeOf(op)), shapeOf(op), dtype);
  }

  template <typename Op>
  Value slide(Value x, Value window, Value initial, ArrayRef<int64_t> strides,
              ArrayRef<int64_t> dilations) {
    return builder_
        .create<Op>(initial.getType(), ValueRange{x, window}, initial,
                    builder_.getI64TensorAttr(strides), builder_.getI64TensorAttr(dilations))
        .getResult(0);
  }

  /// The one of these named convolutions that has as many dimensions.
  template <typename OfRows, typename OfImages, typename OfVolumes>
  Value convolve(prim::ConvOp op, Value x, Value filter) {
    auto build = rankOf(op) == 3   ? &LinalgTranslator::slide<OfRows>
                 : rankOf(op) == 4 ? &LinalgTranslator::slide<OfImages>
                                   : &LinalgTranslator::slide<OfVolumes>;
    return (this->*build)(x, filter, filled(shapeOf(op), dtypeOf(op), int64_t(0)), op.getStrides(),
                          op.getDilations());
  }

  Value build(prim::ConvOp op) {
    DType dtype = dtypeOf(op), narrow = dtypeOf(op.getInput());
    int64_t count = rankOf(op) - 2, groups = int64_t(op.getGroups());
    Shape image = shapeOf(op.getInput()), taps = shapeOf(op.getFilter()), low{0, 0}, padded = image;
    llvm::append_range(low, op.getPadding());
    for (auto [extent, margin] : llvm::zip(padded, low)) extent += margin * 2;
    Value x = pad(lookup(op.getInput()), image, low, padded, narrow, number(int64_t(0), narrow));
    if (groups == 1)
      return convolve<linalg::Conv1DNcwFcwOp, linalg::Conv2DNchwFchwOp, linalg::Conv3DNcdhwFcdhwOp>(
          op, x, lookup(op.getFilter()));
    if (taps[0].same(groups) && taps[1].same(1)) {
      Shape planes = taps;
      planes.erase(planes.begin() + 1);
      return convolve<linalg::DepthwiseConv1DNcwCwOp, linalg::DepthwiseConv2DNchwChwOp,
                      linalg::DepthwiseConv3DNcdhwCdhwOp>(
          op, x, reshape(lookup(op.getFilter()), taps, planes, narrow));
    }

    auto grouped = [&](Shape shape, int64_t dim) {
      shape[dim] = shape[dim] / groups;
      shape.insert(shape.begin() + dim, groups);
      return shape;
    };
    Shape result = grouped(shapeOf(op), 1);
    Value zeros = filled(result, dtype, int64_t(0));
    // The loops are image, group, output channel, positions, input channel and taps.
    Indices all = loops(0, 4 + 2 * count);
    Access input{reshape(x, padded, grouped(padded, 1), narrow), {all[0], all[1], all[3 + count]}};
    Access filter{reshape(lookup(op.getFilter()), taps, grouped(taps, 0), narrow),
                  {all[1], all[2], all[3 + count]}};
    if (count == 2)
      return reshape(slide<linalg::Conv2DNgchwGfchwOp>(input.tensor, filter.tensor, zeros,
                                                       op.getStrides(), op.getDilations()),
                     result, shapeOf(op), dtype);
    for (int64_t i = 0; i < count; ++i) {
      input.indices.push_back(all[3 + i] * op.getStrides()[i] +
                              all[4 + count + i] * op.getDilations()[i]);
      filter.indices.push_back(all[4 + count + i]);
    }
    Value sums = generic(
        4 + 2 * count, {input, filter, {zeros, loops(0, 3 + count)}}, [&](ValueRange scalars) {
          auto factors = llvm::map_to_vector(scalars.take_front(2), [&](Value factor) {
            return applyScalar(builder_, Fn::Cast, narrow, elementOf(dtype), factor);
          });
          return apply(Fn::Add, dtype, {scalars[2], apply(Fn::Mul, dtype, factors)});
        });
    return reshape(sums, result, shapeOf(op), dtype);
  }

  Values build(prim::CompositeOp op) {
    Value result = op.getResult(0);
    if (op.getKind() != "softmax") return {castTo(pool(op), typeOf(result))};
    return builder_
        .create<linalg::SoftmaxOp>(typeOf(result), lookup(op.getOperand(0)),
                                   empty(shapeOf(result), dtypeOf(result)), op.list("dims")[0])
        .getResults();
  }

  Value pool(prim::CompositeOp op) {
    DType dtype = dtypeOf(op.getResult(0));
    auto batched = [](Shape shape) {
      return shape.insert(shape.begin(), 4 - shape.size(), 1), shape;
    };
    Shape image = batched(shapeOf(op.getOperand(0))), result = batched(shapeOf(op.getResult(0))),
          low(4), padded = image;
    for (auto [i, margins] : llvm::enumerate(passes::marginsOfPooling(op))) {
      low[i + 2] = margins.first;
      padded[i + 2] += margins.first + margins.second;
    }
    bool sums = op.getKind() == "sum_pool";
    prim::Number neutral = prim::identityOf(sums ? Fn::Add : Fn::Max, dtype);
    Value x = pad(reshape(lookup(op.getOperand(0)), shapeOf(op.getOperand(0)), image, dtype), image,
                  low, padded, dtype, number(neutral, dtype));
    auto build = sums ? &LinalgTranslator::slide<linalg::PoolingNchwSumOp>
                      : &LinalgTranslator::slide<linalg::PoolingNchwMaxOp>;
    return reshape(
        (this->*build)(x, empty(toShape(op.list("window")), dtype), filled(result, dtype, neutral),
                       op.list("strides"), op.list("dilations")),
        result, shapeOf(op.getResult(0)), dtype);
  }

  Value build(prim::ReshapeOp op) {
    return reshape(lookup(op.getInput()), shapeOf(op.getInput()), shapeOf(op), dtypeOf(op));
  }

  Value build(prim::BroadcastOp op) {
    std::optional<prim::Number> known = prim::splatOf(op);
    return known ? filled(shapeOf(op), dtypeOf(op), *known) : copy(op, throughBroadcast(op));
  }

  Value build(prim::TransposeOp op) {
    return builder_
        .create<linalg::TransposeOp>(lookup(op.getInput()), empty(shapeOf(op), dtypeOf(op)),
                                     op.getDims())
        .getResult()[0];
  }

  Value build(prim::SliceOp op) {
    return builder_.create<tensor::ExtractSliceOp>(lookup(op.getInput()), mixed(op.getStarts()),
                                                   mixed(shapeOf(op)), mixed(op.getSteps()));
  }

  Value build(prim::ReverseOp op) {
    return elementwise(op, {}, [&](ValueRange) {
      Values at;
      for (int64_t dim = 0; dim < rankOf(op); ++dim)
        at.push_back(builder_.create<linalg::IndexOp>(dim));
      for (int64_t dim : op.getDims())
        at[dim] = builder_.create<arith::SubIOp>(indexOf(shapeOf(op)[dim] - 1), at[dim]);
      return builder_.create<tensor::ExtractOp>(lookup(op.getInput()), at);
    });
  }

  Value build(prim::WindowsOp op) {
    int64_t rank = rankOf(op.getInput()), count = rankOf(op) - rank;
    Access access{lookup(op.getInput()), loops(0, rank)};
    for (int64_t i = 0; i < count; ++i) {
      AffineExpr& index = access.indices[rank - count + i];
      index =
          index * op.getStrides()[i] + builder_.getAffineDimExpr(rank + i) * op.getDilations()[i];
    }
    return copy(op, access);
  }

  Value build(prim::PadOp op) {
    return pad(lookup(op.getInput()), shapeOf(op.getInput()), op.getLow(), shapeOf(op), dtypeOf(op),
               scalar(op.getFill()));
  }

  Value insert(Value source, Value base, const Shape& starts, const Shape& steps) {
    return builder_.create<tensor::InsertSliceOp>(lookup(source), base, mixed(starts),
                                                  mixed(shapeOf(source)), mixed(steps));
  }

  Value build(prim::ConcatOp op) {
    Value result = empty(shapeOf(op), dtypeOf(op));
    Shape starts(rankOf(op));
    for (Value part : op.getInputs()) {
      result = insert(part, result, starts, Shape(rankOf(op), 1));
      starts[op.getDim()] += shapeOf(part)[op.getDim()];
    }
    return result;
  }

  Value build(prim::UpdateOp op) {
    return insert(op.getSource(), lookup(op.getBase()), op.getStarts(), op.getSteps());
  }

  Value element(Value tensor, ValueRange at) {
    return builder_.create<tensor::ExtractOp>(tensor, at);
  }
  Value asIndex(Value integer) {
    return builder_.create<arith::IndexCastOp>(builder_.getIndexType(), integer);
  }

  Value build(prim::TakeOp op) {
    return elementwise(op, {{lookup(op.getRows()), loops(0, 1)}}, [&](ValueRange scalars) {
      return element(lookup(op.getTable()),
                     {asIndex(scalars[0]), builder_.create<linalg::IndexOp>(1)});
    });
  }

  /// Folds `body(counter, tensor)` over `[0, count)`.
  Value forEach(Size count, Value initial, function_ref<Value(Value, Value)> body) {
    auto loop = builder_.create<scf::ForOp>(indexOf(0), indexOf(count), indexOf(1), initial);
    OpBuilder::InsertionGuard guard(builder_);
    builder_.setInsertionPointToEnd(loop.getBody());
    builder_.create<scf::YieldOp>(body(loop.getInductionVar(), loop.getRegionIterArg(0)));
    return loop.getResult(0);
  }

  Value build(prim::PutOp op) {
    Shape shape = shapeOf(op.getSource()), row{1, shape[1]};
    auto sizes = mixed(row), steps = mixed({1, 1});
    auto rowOf = [&](Value table, Value number) -> Value {
      return builder_.create<tensor::ExtractSliceOp>(
          table, ArrayRef<OpFoldResult>{number, builder_.getIndexAttr(0)}, sizes, steps);
    };
    auto putRow = [&](Value item, Value table) -> Value {
      Value place = asIndex(element(lookup(op.getRows()), item)),
            source = rowOf(lookup(op.getSource()), item);
      if (op.getFunction())
        source = generic(2, {{source, loops(0, 2)}, {rowOf(table, place), loops(0, 2)}},
                         [&](ValueRange scalars) {
                           return apply(*op.getFunction(), dtypeOf(op), {scalars[1], scalars[0]});
                         });
      return builder_.create<tensor::InsertSliceOp>(
          source, table, ArrayRef<OpFoldResult>{place, builder_.getIndexAttr(0)}, sizes, steps);
    };
    return shape[0].same(1) ? putRow(indexOf(0), lookup(op.getTable()))
                            : forEach(shape[0], lookup(op.getTable()), putRow);
  }

  SmallVector<Type> typesOf(ValueRange originals) {
    return llvm::map_to_vector(originals, [&](Value original) -> Type { return typeOf(original); });
  }

  Values build(prim::IfOp op) {
    Operation* branch = create(scf::IfOp::getOperationName(), scalar(op.getOperand(0)),
                               typesOf(op.getResults()), {}, 2);
    for (auto [from, to] : llvm::zip(op->getRegions(), branch->getRegions()))
      fillRegion(to, {}, [&](ValueRange) {
        builder_.create<scf::YieldOp>(lookup(inlineBlock(from.front(), lookup(op.getInputs()))));
      });
    return branch->getResults();
  }

  /// In a loop a tensor of rank 0, such as a counter, goes round as a plain number.
  Values carried(ValueRange originals) {
    return llvm::map_to_vector(originals, [&](Value original) {
      return rankOf(original) == 0 ? scalar(original) : lookup(original);
    });
  }

  Values asTensors(prim::WhileOp op, ValueRange state) {
    Values tensors;
    for (auto [value, original] : llvm::zip(state, op.getResults()))
      tensors.push_back(rankOf(original) == 0
                            ? builder_.create<tensor::FromElementsOp>(typeOf(original), value)
                            : value);
    return tensors;
  }

  Values turn(prim::WhileOp op, ValueRange state) {
    Values operands = lookup(op.getInputs());
    llvm::copy(asTensors(op, state), operands.begin());
    return carried(inlineBlock(op.getBody().front(), operands));
  }

  /// Its flag, its count and its counter need not go round.
  Values countedLoop(prim::WhileOp op, Values state) {
    auto between = [](ValueRange all) { return Values(all.drop_front().drop_back(2)); };
    auto loop =
        builder_.create<scf::ForOp>(indexOf(0), asIndex(state.end()[-2]), indexOf(1),
                                    between(state), [](OpBuilder&, Location, Value, ValueRange) {});
    OpBuilder::InsertionGuard outside(builder_);
    builder_.setInsertionPointToEnd(loop.getBody());
    Values inside = state;
    llvm::copy(loop.getRegionIterArgs(), inside.begin() + 1);
    inside.back() =
        builder_.create<arith::IndexCastOp>(state.back().getType(), loop.getInductionVar());
    builder_.create<scf::YieldOp>(between(turn(op, inside)));
    llvm::copy(loop.getResults(), state.begin() + 1);
    return state;
  }

  /// The flag goes last, since IREE drops it from the results, and crashes if that shifts others.
  Values openLoop(prim::WhileOp op, const Values& initial) {
    auto flagLast = [](Values state) {
      std::rotate(state.begin(), state.begin() + 1, state.end());
      return state;
    };
    auto flagFirst = [](Values state) {
      std::rotate(state.begin(), state.end() - 1, state.end());
      return state;
    };
    Values operands = flagLast(initial);
    SmallVector<Type> types(ValueRange(operands).getTypes());
    Operation* loop = create(scf::WhileOp::getOperationName(), operands, types, {}, 2);
    fillRegion(loop->getRegion(0), types,
               [&](ValueRange state) { builder_.create<scf::ConditionOp>(state.back(), state); });
    fillRegion(loop->getRegion(1), types, [&](ValueRange state) {
      builder_.create<scf::YieldOp>(flagLast(turn(op, flagFirst(state))));
    });
    return flagFirst(loop->getResults());
  }

  Values build(prim::WhileOp op) {
    Values initial = carried(op.getInputs().take_front(op.getNumResults()));
    return asTensors(
        op, op->hasAttr(prim::kCounted) ? countedLoop(op, initial) : openLoop(op, initial));
  }

  Values build(prim::CheckOp op) {
    Value passed =
        applyScalar(builder_, Fn::Eq, DType::Int64, builder_.getI1Type(),
                    {scalar(op.getCulprit()), number(lowestInteger(DType::Int64), DType::Int64)});
    // The message is fixed, so it cannot have the culprit.
    builder_.create<cf::AssertOp>(passed, withCulprit(op.getMessage(), "N"));
    return {};
  }

  Values build(prim::BindOp op) {
    symbols_[op.getSymbol()[0].lastSymbol()] = asIndex(scalar(op.getCount()));
    return {};
  }
};

}  // namespace

const Target kLinalg{
    .name = "linalg",
    .dialects = {"linalg", "arith", "math", "tensor", "scf", "cf", "affine"},
    .constantOp = "arith.constant",
    .constantAttribute = "value",
    .hasChecks = true,
    .takes = LinalgTranslator::takes,
    .expansions = {&passes::kRemoveEmpty, &passes::kExpandConvGradients, &passes::kExpandDetection,
                   &passes::kExpandArgsort, &passes::kExpandScan, &passes::kExpandIndexing,
                   &passes::kExpandUpdate, &passes::kExpandReversals, &passes::kExpandThreefry,
                   &passes::kGuardIntegers},
    .translate = [](func::FuncOp function) { return LinalgTranslator(function).run(); }};

}  // namespace lazuli::targets
