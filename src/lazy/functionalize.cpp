#include "lazy/functionalize.h"

#include <ATen/EmptyTensor.h>

#include "lazy/executor.h"
#include "lazy/recorder.h"
#include "support/lru_cache.h"
#include "support/window.h"

namespace lazuli::lazy {
namespace {

Shape sizesOf(const Value& value) { return shapeOf(value.shape().sizes()); }

Window windowOf(const at::Tensor& tensor) {
  return {shapeOf(tensor.sizes()), shapeOf(tensor.strides()), tensor.storage_offset()};
}

Value view(const Value& value, const Shape& shape) {
  return sizesOf(value) == shape ? value : apply("aten::view", value, {ops::sizes(shape)});
}

Value permute(const Value& value, const Ints& dims) {
  return std::ranges::is_sorted(dims) ? value
                                      : apply("aten::permute", value, {ops::sizes(toShape(dims))});
}

/// The arguments of `slice` for one dimension of the grid, or none if it takes all.
ops::Operand::List sliceArguments(const WindowSteps& steps, size_t dim) {
  if (steps.counts[dim] == steps.grid[dim]) return {};
  Size end = steps.starts[dim] + (steps.counts[dim] - 1) * steps.steps[dim] + 1;
  return {ops::Tensor(int64_t(dim)), ops::Tensor(steps.starts[dim]), ops::Tensor(end),
          ops::Tensor(steps.steps[dim])};
}

/// `whole`, with `part` in place of its slices from dimension `dim` on.
Value putSlices(const Value& whole, const Value& part, const WindowSteps& steps, size_t dim) {
  if (dim == steps.grid.size()) return part;
  ops::Operand::List arguments = sliceArguments(steps, dim);
  if (arguments.empty()) return putSlices(whole, part, steps, dim + 1);
  Value inner = putSlices(apply("aten::slice.Tensor", whole, arguments), part, steps, dim + 1);
  return apply("aten::slice_scatter", {whole, inner}, arguments);
}

/// A window would otherwise resolve against whatever `value` was computed from, since a copy on the
/// lazy device records no op.
Value withOwnStorage(const Value& value) {
  return apply("aten::clone", value, {ops::Tensor(int(at::MemoryFormat::Contiguous))});
}

ops::Operand::List windowArguments(const Window& window) {
  return {ops::sizes(window.shape), ops::sizes(window.strides), ops::Tensor(window.offset)};
}

/// Whether ops can turn all of a storage's elements into the tensor's: complex numbers into their
/// parts, or back.
bool differOnlyByPairing(const ltc::Shape& held, const at::Tensor& tensor) {
  return c10::toRealValueType(held.scalar_type()) == c10::toRealValueType(tensor.scalar_type()) &&
         torchDTypeFromCode(int64_t(held.scalar_type())) &&
         torchDTypeFromCode(int64_t(tensor.scalar_type()));
}

/// The whole storage in the tensor's dtype, as a contiguous tensor.
Value baseOf(const at::Tensor& tensor, const Window& window) {
  const Storage& storage = Storage::of(tensor);
  const Contents& contents = storage.contents();
  auto length = int64_t(storage.bytes / tensor.itemsize());
  require(storage.bytes % tensor.itemsize() == 0, "the storage does not hold whole elements");
  TORCH_CHECK(window.end() <= length, "a lazy tensor reaches beyond its storage");
  if (!contents.value) return full({length}, ops::Tensor(0), tensor.scalar_type());
  if (contents.value.shape().scalar_type() == tensor.scalar_type()) return inMemoryOrder(contents);
  if (differOnlyByPairing(contents.value.shape(), tensor)) {
    Value whole = inMemoryOrder(contents);
    if (!tensor.is_complex()) return apply("aten::view_as_real", whole, {});
    Shape shape = sizesOf(whole);
    bool endsInPairs = !shape.empty() && shape.back() == 2;
    return apply("aten::view_as_complex", endsInPairs ? whole : view(whole, {length, 2}), {});
  }
  return {std::make_shared<DataNode>(asData(contents.value.node.get())->data,
                                     ltc::Shape(tensor.scalar_type(), {length}))};
}

/// The ops that give a tensor from the contents of its storage.
Value recordView(const at::Tensor& tensor, const Contents& contents) {
  Window window = windowOf(tensor);
  if (const ltc::Shape& held = contents.value.shape();
      held.scalar_type() == tensor.scalar_type() && held.sizes() == tensor.sizes() &&
      window.offset == 0 &&
      equivalentStrides(window.shape, window.strides, shapeOf(contents.strides)))
    return contents.value;

  Value value = baseOf(tensor, window);
  std::optional<WindowSteps> steps = findWindowSteps(sizesOf(value), window);
  if (!steps) return apply("aten::as_strided", withOwnStorage(value), windowArguments(window));
  if (steps->counts != steps->grid) value = view(value, steps->grid);
  for (size_t dim = 0; dim < steps->grid.size(); ++dim)
    if (ops::Operand::List arguments = sliceArguments(*steps, dim); !arguments.empty())
      value = apply("aten::slice.Tensor", value, arguments);
  value = permute(view(value, steps->sorted), steps->permutation);
  return sizesOf(value) == window.shape
             ? value
             : apply("aten::expand", value, {ops::sizes(window.shape), ops::Tensor(false)});
}

/// The same, for contents of the tensor's dtype. The ops are a chain, which the layouts decide.
Value recordKnownView(const at::Tensor& tensor, const Contents& contents) {
  constexpr size_t kChainsKept = 2048;
  static auto& chains = *new LruCache<std::vector<TypedOpPtr>>(kChainsKept);
  ArgumentKey layouts;
  layouts.addTensor(tensor.scalar_type(), contents.value.shape().sizes(), contents.strides);
  layouts.addTensor(tensor.scalar_type(), tensor.sizes(), tensor.strides());
  Hash key = currentOrigin().hash().add(layouts.hash());
  key.add(tensor.storage_offset()).add(Storage::of(tensor).bytes);

  Value value = contents.value;
  if (const auto* chain = chains.find(key)) {
    for (const TypedOpPtr& op : *chain) value = {std::make_shared<OpNode>(op, value)};
    return value;
  }
  value = recordView(tensor, contents);
  std::vector<TypedOpPtr> chain;
  for (const ltc::Node* node = value.node.get(); node != contents.value.node.get();
       node = node->operand(0).node)
    chain.insert(chain.begin(), static_cast<const OpNode*>(node)->typed);
  chains.insert(key, std::move(chain));
  return value;
}

Value readStored(const at::Tensor& tensor) {
  const Storage& storage = Storage::of(tensor);
  if (tensor.numel() == 0 || !storage.contents().value)
    return full(shapeOf(tensor.sizes()), ops::Tensor(0), tensor.scalar_type());
  const Contents& contents = storage.contents();
  const ltc::Shape& held = contents.value.shape();
  if (held.scalar_type() != tensor.scalar_type()) return recordView(tensor, contents);
  bool isNoView = held.sizes() == tensor.sizes() && tensor.strides().equals(contents.strides) &&
                  tensor.storage_offset() == 0;
  return isNoView ? contents.value : recordKnownView(tensor, contents);
}

/// PyTorch conjugates or negates a view by a flag. Each is its own inverse.
Value withSignBits(const at::Tensor& tensor, Value value) {
  if (tensor.is_conj()) value = apply("aten::_conj_physical", value, {});
  return tensor.is_neg() ? apply("aten::neg", value, {}) : value;
}

}  // namespace

bool fillsStorage(const at::Tensor& tensor) {
  return tensor.storage_offset() == 0 && tensor.is_non_overlapping_and_dense() &&
         tensor.nbytes() == Storage::of(tensor).bytes;
}

void claimForTracing(c10::ArrayRef<at::Tensor> read, c10::ArrayRef<at::Tensor> overwritten) {
  c10::SmallVector<at::Tensor, 8> both;
  if (!overwritten.empty())
    for (c10::ArrayRef<at::Tensor> some : {read, overwritten})
      both.append(some.begin(), some.end());
  c10::ArrayRef<at::Tensor> all = overwritten.empty() ? read : both;
  auto isReinterpreted = [](const at::Tensor& tensor) {
    const Storage& storage = Storage::of(tensor);
    return storage.owner() && storage.ir_value &&
           storage.ir_value.shape().scalar_type() != tensor.scalar_type() &&
           !differOnlyByPairing(storage.ir_value.shape(), tensor);
  };
  for (claim(all); std::ranges::any_of(read, isReinterpreted); claim(all))
    runPending(Cut::Reinterpretation);
  if (Recorder* recorder = Recorder::current()) recorder->noteUse(all);
}

Value read(const at::Tensor& tensor) { return withSignBits(tensor, readStored(tensor)); }

void write(const at::Tensor& tensor, Value value) {
  if (tensor.numel() == 0) return;
  value = withSignBits(tensor, std::move(value));
  Storage& storage = Storage::of(tensor);
  if (fillsStorage(tensor))
    return storage.assign({std::move(value), c10::DimVector(tensor.strides())});

  Window window = windowOf(tensor);
  Value base = baseOf(tensor, window), written;
  std::optional<WindowSteps> steps = findWindowSteps(sizesOf(base), window);
  if (steps && numel(steps->sorted) == tensor.numel()) {
    Value part = view(permute(value, inversePermutation(steps->permutation)), steps->counts);
    written = view(putSlices(view(base, steps->grid), part, *steps, 0), sizesOf(base));
  } else {
    written =
        apply("aten::as_strided_scatter", {withOwnStorage(base), value}, windowArguments(window));
  }
  storage.assign(Contents::contiguous(written));
}

Value convert(Value value, at::ScalarType dtype) {
  if (value.shape().scalar_type() == dtype) return value;
  return apply("aten::_to_copy", value,
               {ops::Tensor(int(dtype)), {}, {}, {}, ops::Tensor(false), {}});
}

Value inMemoryOrder(const Contents& contents) {
  return permute(contents.value,
                 denseOrder(sizesOf(contents.value), shapeOf(contents.strides)).value());
}

at::Tensor emptyTensor(c10::IntArrayRef sizes, c10::IntArrayRef strides, at::ScalarType dtype) {
  return at::detail::empty_strided_generic(sizes, strides, Storage::allocator(), kTensorKeys,
                                           dtype);
}

}  // namespace lazuli::lazy
