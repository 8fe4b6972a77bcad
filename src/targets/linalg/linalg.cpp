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
#include "targets/linalg/control.h"
#include "targets/linalg/scalars.h"
#include "targets/target.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

using prim::dtypeOf;
using prim::rankOf;
using prim::shapeOf;

class LinalgTranslator : public LinalgControl {
 public:
  using LinalgControl::LinalgControl;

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
  Values translate(Operation* op) override {
    return llvm::TypeSwitch<Operation*, Values>(op)
        .Case<prim::ConstantOp, prim::SizeOp, prim::IotaOp, prim::MapOp, prim::ReduceOp,
              prim::MatmulOp, prim::ConvOp, prim::ReshapeOp, prim::BroadcastOp, prim::TransposeOp,
              prim::SliceOp, prim::ReverseOp, prim::WindowsOp, prim::PadOp, prim::ConcatOp,
              prim::UpdateOp, prim::TakeOp, prim::PutOp>(
            [&](auto typed) { return Values{castTo(build(typed), typeOf(typed))}; })
        .Case([&](prim::IfOp typed) { return branch(typed); })
        .Case([&](prim::WhileOp typed) { return whileLoop(typed); })
        .Case<prim::CheckOp, prim::BindOp, prim::CompositeOp>(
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

  Values withZeroPoints(auto op, Value input, Value weight) {
    return {input, weight, number(int64_t(op.getZeroPoint()), DType::Int32),
            number(int64_t(0), DType::Int32)};
  }

  Value build(prim::MatmulOp op) {
    DType dtype = dtypeOf(op);
    auto stacked = [](const Shape& shape) {
      return shape.size() == 2
                 ? shape
                 : Shape{numel({shape.begin(), shape.end() - 2}), shape.end()[-2], shape.back()};
    };
    if (op.getZeroPoint() != 0)
      return builder_
          .create<linalg::QuantizedMatmulOp>(
              typeOf(op), withZeroPoints(op, lookup(op.getLhs()), lookup(op.getRhs())),
              filled(shapeOf(op), dtype, int64_t(0)))
          .getResult(0);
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
    Value x = pad(lookup(op.getInput()), image, low, padded, narrow,
                  number(int64_t(op.getZeroPoint()), narrow));
    if (op.getZeroPoint() != 0)
      return builder_
          .create<linalg::Conv2DNchwFchwQOp>(
              typeOf(op), withZeroPoints(op, x, lookup(op.getFilter())),
              filled(shapeOf(op), dtype, int64_t(0)), builder_.getI64TensorAttr(op.getStrides()),
              builder_.getI64TensorAttr(op.getDilations()))
          .getResult(0);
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
    .takesZeroPoint =
        [](const ops::ConvGeometry& geometry) {
          return geometry.groups == 1 && (geometry.strides.empty() || geometry.strides.size() == 2);
        },
    .expansions = {&passes::kRemoveEmpty, &passes::kExpandConvGradients, &passes::kExpandDetection,
                   &passes::kExpandArgsort, &passes::kExpandScan, &passes::kExpandIndexing,
                   &passes::kExpandUpdate, &passes::kExpandReversals, &passes::kExpandThreefry,
                   &passes::kGuardIntegers},
    .translate = [](func::FuncOp function) { return LinalgTranslator(function).run(); }};

}  // namespace lazuli::targets
