#include "targets/tosa/images.h"

#include "passes/expansion.h"

using namespace mlir;

namespace lazuli::targets {
namespace {

/// The limit of level 8K on a kernel or a stride.
constexpr int64_t kLargestWindow = 8192;

bool areWithinLevel(const Ints& extents) { return std::ranges::max(extents) <= kLargestWindow; }

Ints staticShapeOf(Value value) { return cast<ShapedType>(value.getType()).getShape().vec(); }

/// Two dimensions from one, with `filler` for the second.
Ints planar(Ints values, int64_t filler) {
  if (values.size() == 1) values.push_back(filler);
  return values;
}

/// A channels-last row as an image that is one pixel wide.
Ints asImage(Ints shape) {
  if (shape.size() == 3) shape.insert(shape.begin() + 2, 1);
  return shape;
}

struct ResizeOperands {
  explicit ResizeOperands(prim::CompositeOp op) {
    Ints from = staticShapeOf(op.getOperand(0)), to = staticShapeOf(op.getResult(0));
    for (auto [i, step, offset, unit] :
         llvm::enumerate(planar(op.list("steps"), 1), planar(op.list("offsets"), 0),
                         planar(op.list("units"), 1))) {
      int64_t before = i + 2 < from.size() ? from[i + 2] : 1,
              after = i + 2 < to.size() ? to[i + 2] : 1;
      int64_t border = (after - 1) * step - (before - 1) * unit + offset;
      scales.insert(scales.end(), {unit, step});
      offsets.push_back(offset);
      borders.push_back(border);
      // The specification's limits.
      areValid &= std::max(before, after) < 16384 && unit > 0 && unit <= 2048 && step > 0 &&
                  step < 16 * unit && unit <= 256 * step && offset >= -unit && offset < 16 * unit &&
                  border >= -16 * unit && border < unit;
    }
  }

  Ints scales, offsets, borders;
  bool areValid = true;
};

}  // namespace

bool TosaImages::takes(Operation* op) {
  DType dtype = prim::dtypeOf(op->getOperand(0));
  if (dtype != DType::Float32 && dtype != DType::Float16) return false;
  if (auto transposed = dyn_cast<prim::ConvGradInputOp>(op)) {
    Ints taps = staticShapeOf(transposed.getFilter());
    auto isPlain = [&](auto each) {
      return std::get<0>(each) == 1 && std::get<1>(each) < std::get<2>(each);
    };
    return taps.size() <= 4 && transposed.getGroups() == 1 &&
           llvm::all_of(llvm::zip(transposed.getDilations(), transposed.getPadding(),
                                  ArrayRef(taps).drop_front(2)),
                        isPlain);
  }
  auto composite = dyn_cast<prim::CompositeOp>(op);
  if (!composite) return false;
  if (composite.getKind() == "resize")
    return prim::rankOf(op->getOperand(0)) <= 4 && ResizeOperands(composite).areValid;
  return (composite.getKind() == "max_pool" || composite.getKind() == "average_pool") &&
         composite.list("dilations") == Ints{1, 1} && areWithinLevel(composite.list("window")) &&
         areWithinLevel(composite.list("strides"));
}

Operation* TosaImages::biasAdditionOf(Operation* op) {
  if (!isa_and_nonnull<prim::ConvOp, prim::ConvGradInputOp>(op) || !op->hasOneUse()) return nullptr;
  auto sum = dyn_cast<prim::MapOp>(*op->user_begin());
  return sum && sum.getFunction() == Fn::Add && sum.getOperand(0) == op->getResult(0) &&
                 passes::isPerChannel(sum.getOperand(1))
             ? sum
             : nullptr;
}

Ints TosaImages::fitMargins(Item& x, const Ints& result, const Window& window) {
  Ints used = x.shape, margins;
  for (size_t i = 0; i < window.strides.size(); ++i) {
    int64_t end = (result[i + 1] - 1) * window.strides[i] + window.extents[i] - window.padding[i];
    require(end > 0, "TOSA cannot convolve padding alone");
    used[i + 1] = std::min(end, used[i + 1]);
    margins.insert(margins.end(), {window.padding[i], end - used[i + 1]});
  }
  x = slice(x, Ints(used.size()), used);
  return margins;
}

TosaLayouts::Placed TosaImages::convolution(Operation* op) {
  ops::ConvGeometry geometry = passes::geometryOf(op);
  Ints order = channelsLastOrder(prim::rankOf(op->getResult(0))), filterOrder = order;
  Ints shape = permuted(extentsOf(op->getResult(0)), order), result = asImage(shape);
  bool isTransposed = isa<prim::ConvGradInputOp>(op);
  if (isTransposed) std::swap(filterOrder.front(), filterOrder.back());
  Ints taps = extentsOf(op->getOperand(1));
  bool isDepthwise = geometry.groups > 1 && taps[1] == 1 && result.size() == 4;
  if (isDepthwise) std::rotate(filterOrder.begin(), filterOrder.begin() + 1, filterOrder.end() - 1);
  taps = planar({taps.begin() + 2, taps.end()}, 1);

  Item x = inOwnType(op->getOperand(0), order), filter = inOwnType(op->getOperand(1), filterOrder);
  x.shape = asImage(x.shape);
  filter.shape = isDepthwise
                     ? Ints{taps[0], taps[1], geometry.groups, result.back() / geometry.groups}
                     : asImage(filter.shape);
  Type sums = typeOf(op->getResult(0)).getElementType(),
       element = sums.isInteger() ? sums : elementOf(x);
  const Values zeros{constant(prim::zeroPointOf(op), elementOf(x), 1).value, zero(elementOf(x))};
  Item bias{zero(element), {1}};
  if (Operation* sum = biasAdditionOf(op)) {
    bias = cast(compact(sum->getOperand(1), order), element);
    bias.shape = {bias.shape.back()};
  }
  bias = tile(bias, {result.back()});

  Window window{taps, planar(geometry.strides, 1), planar(geometry.padding, 0)};
  SmallVector<std::pair<StringRef, Attribute>> attributes{{"stride", ints(window.strides)},
                                                          {"acc_type", TypeAttr::get(sums)}};
  if (isTransposed) {
    Ints margins;
    for (size_t i : {0, 1})
      margins.insert(margins.end(),
                     {-window.padding[i], result[i + 1] + window.padding[i] - taps[i] -
                                              (x.shape[i + 1] - 1) * window.strides[i]});
    attributes.emplace_back("out_pad", ints(margins));
  } else {
    Ints dilations = planar(geometry.dilations, 1);
    for (auto [extent, dilation] : llvm::zip(window.extents, dilations))
      extent = (extent - 1) * dilation + 1;
    attributes.append(
        {{"pad", ints(fitMargins(x, result, window))}, {"dilation", ints(dilations)}});
  }
  Item y = isTransposed || isDepthwise
               ? emit(isTransposed ? "transpose_conv2d" : "depthwise_conv2d",
                      {shaped(x), shaped(filter), shaped(bias), zeros[0], zeros[1]}, result,
                      element, attributes)
               : convolveGroups(x, filter, bias, zeros, result, geometry.groups, attributes);
  // TOSA rounds a sum of float16 at once, as each op does that convolves.
  return {{cast(y, sums).value, shape}, order};
}

TosaBuilder::Item TosaImages::convolveGroups(const Item& x, Item filter, const Item& bias,
                                             ValueRange zeros, Ints result, int64_t groups,
                                             Attributes attributes) {
  size_t rank = result.size();
  Ints images = x.shape, weights = filter.shape, channel(rank), output(rank);
  images.back() /= groups, weights[0] /= groups, result.back() /= groups;
  std::vector<Item> parts;
  for (; output[0] < filter.shape[0]; channel.back() += images.back(), output[0] += weights[0])
    parts.push_back(emit(rank == 4 ? "conv2d" : "conv3d",
                         {shaped(slice(x, channel, images)), shaped(slice(filter, output, weights)),
                          shaped(slice(bias, {output[0]}, {weights[0]})), zeros[0], zeros[1]},
                         result, elementOf(bias), attributes));
  return concat(parts, int64_t(rank) - 1);
}

TosaLayouts::Placed TosaImages::pooling(prim::CompositeOp op) {
  bool hasBatch = prim::rankOf(op.getResult(0)) == 4;
  Ints order = hasBatch ? channelsLastOrder(4) : Ints{1, 2, 0};
  Ints shape = permuted(extentsOf(op.getResult(0)), order), result = shape;
  Item x = inOwnType(op.getOperand(0), order);
  for (Ints* image : {&x.shape, &result})
    if (!hasBatch) image->insert(image->begin(), 1);
  Window window{op.list("window"), op.list("strides"), op.list("padding")};
  Ints margins = fitMargins(x, result, window);
  Type element = elementOf(x);
  bool averages = op.getKind() == "average_pool";
  if (averages && op.flag("counts_padding")) {
    // TOSA leaves its own padding out of the count, as eager does what ceil mode adds.
    Ints low(4), padded = x.shape;
    for (size_t i : {0, 1}) {
      int64_t high = std::min(margins[2 * i + 1], window.padding[i]);
      low[i + 1] = std::exchange(margins[2 * i], 0);
      margins[2 * i + 1] -= high;
      padded[i + 1] += low[i + 1] + high;
    }
    x = pad(x, zero(element), low, padded);
  }
  Values operands{shaped(x)};
  SmallVector<std::pair<StringRef, Attribute>> attributes{
      {"kernel", ints(window.extents)}, {"stride", ints(window.strides)}, {"pad", ints(margins)}};
  if (averages) {
    operands.append(2, zero(element));
    attributes.emplace_back("acc_type", TypeAttr::get(builder_.getF32Type()));
  }
  Item y = emit(averages ? "avg_pool2d" : "max_pool2d", operands, result, element, attributes);
  return {{cast(y, typeOf(op.getResult(0)).getElementType()).value, shape}, order};
}

TosaLayouts::Placed TosaImages::resize(prim::CompositeOp op) {
  Ints order = channelsLastOrder(prim::rankOf(op.getResult(0)));
  Ints shape = permuted(extentsOf(op.getResult(0)), order);
  Item x = whole(op.getOperand(0), order);
  Type element = elementOf(x);
  bool blends = op.flag("blends");
  if (blends) x = cast(x, builder_.getF32Type());
  ResizeOperands geometry(op);
  Item y = emit("resize",
                {shaped(x.value, asImage(x.shape)), shapeValue(geometry.scales),
                 shapeValue(geometry.offsets), shapeValue(geometry.borders)},
                asImage(shape), elementOf(x),
                {{"mode", builder_.getStringAttr(blends ? "BILINEAR" : "NEAREST_NEIGHBOR")}});
  return {{cast(y, element).value, shape}, order};
}

}  // namespace lazuli::targets
