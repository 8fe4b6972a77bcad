// The kernels that make, resize, fill, copy and read tensors.

#include <ATen/EmptyTensor.h>
#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_to_copy_native.h>

#include "lazy/functionalize.h"
#include "lazy/kernels.h"
#include "lazy/recorder.h"
#include "lazy/recovery.h"
#include "lazy/transfer.h"

namespace lazuli::lazy {
namespace {

using at::Tensor;
using std::optional;

Tensor emptyStrided(c10::IntArrayRef sizes, c10::IntArrayRef strides,
                    optional<at::ScalarType> dtype, optional<at::Layout>,
                    optional<at::Device> device, optional<bool>) {
  OnDevice placed(device);
  countCompiled("lazy::empty_strided");
  return emptyTensor(sizes, strides, c10::dtype_or_default(dtype));
}

Tensor empty(c10::IntArrayRef sizes, optional<at::ScalarType> dtype, optional<at::Layout>,
             optional<at::Device> device, optional<bool>, optional<at::MemoryFormat> format) {
  OnDevice placed(device);
  countCompiled("lazy::empty");
  return at::detail::empty_generic(sizes, Storage::allocator(), kTensorKeys,
                                   c10::dtype_or_default(dtype), format);
}

/// PyTorch's kernel takes it that a lazy tensor cannot have the strides of its source, and would
/// copy a download a second time.
Tensor toCopy(const Tensor& self, optional<at::ScalarType> dtype, optional<at::Layout> layout,
              optional<at::Device> device, optional<bool> pinned, bool nonBlocking,
              optional<at::MemoryFormat> format) {
  countCompiled("lazy::_to_copy");
  c10::Device target = device.value_or(self.device());
  bool keepsLayout = !self.is_quantized() && self.layout() == at::kStrided &&
                     layout.value_or(at::kStrided) == at::kStrided &&
                     format.value_or(at::MemoryFormat::Preserve) == at::MemoryFormat::Preserve;
  if (keepsLayout && target.is_cpu() && self.is_lazy() && self.is_non_overlapping_and_dense() &&
      dtype.value_or(self.scalar_type()) == self.scalar_type() && !self.is_conj() &&
      !self.is_neg() && !pinned.value_or(false)) {
    noteSite();
    return download(self);
  }
  if (!keepsLayout || !target.is_lazy())
    return at::native::_to_copy(self, dtype, layout, device, pinned, nonBlocking, format);
  OnDevice placed(target);
  return emptyTensor(self.sizes(), preservedStrides(self), dtype.value_or(self.scalar_type()))
      .copy_(self);
}

/// Lets the storage grow, if need be, to hold all that the tensor sees.
void growStorage(const Tensor& tensor) {
  size_t bytes = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(),
                                                  tensor.itemsize(), tensor.storage_offset());
  auto lock = graphLock();
  Storage& storage = Storage::of(tensor);
  if (bytes <= storage.bytes) return;
  claimForTracing({}, tensor);
  if (storage.bytes == 0 || !storage.ir_value) {
    storage.assign({});
    return tensor.storage().set_nbytes(storage.bytes = bytes);
  }
  c10::Storage old = downloadStorage(tensor, Cut::Reinterpretation),
               grown(c10::Storage::use_byte_size_t(), bytes, old.allocator());
  std::memset(grown.mutable_data(), 0, bytes);
  std::memcpy(grown.mutable_data(), old.data(), old.nbytes());
  uploadStorage(tensor, grown);
}

const Tensor& resize(const Tensor& self, c10::IntArrayRef sizes,
                     optional<at::MemoryFormat> format) {
  at::detail::check_size_nonnegative(sizes);
  if (self.sizes() != sizes) self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  if (format) self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  growStorage(self);
  return self;
}

Tensor& setWindow(Tensor& self, c10::Storage storage, int64_t offset, c10::IntArrayRef sizes,
                  c10::IntArrayRef strides) {
  TORCH_CHECK(storage.device() == self.device(), "set_: cannot give a lazy tensor a storage on ",
              storage.device());
  TORCH_CHECK(
      offset >= 0 && std::ranges::all_of(strides, [](int64_t stride) { return stride >= 0; }),
      "set_: the offset and the strides must not be negative");
  at::detail::check_size_nonnegative(sizes);
  self.unsafeGetTensorImpl()->set_sizes_and_strides(
      sizes, strides.empty() ? evaluate(contiguousStrides(shapeOf(sizes)), {}) : strides.vec(),
      offset);
  self.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  growStorage(self);
  return self;
}

Tensor& setStorage(Tensor& self, c10::Storage storage) {
  auto length = int64_t(storage.nbytes() / self.itemsize());
  return setWindow(self, std::move(storage), 0, length, {});
}

Tensor& setTensor(Tensor& self, const Tensor& source) {
  return self.is_same(source) ? self
                              : setWindow(self, source.storage(), source.storage_offset(),
                                          source.sizes(), source.strides());
}

Tensor& setEmpty(Tensor& self) {
  OnDevice placed(self.device());
  return setTensor(self, emptyTensor({0}, {1}, self.scalar_type()));
}

/// Overwrites the first argument with `make()`, without reading it, or else falls back.
/// `source`, if it is defined, is what that reads.
void overwrite(const OperatorHandle& op, Stack* stack, const Tensor& source,
               const std::function<Value(const Tensor&)>& make) {
  size_t argumentCount = op.schema().arguments().size();
  Tensor self = torch::jit::peek(*stack, 0, argumentCount).toTensor();
  OnDevice placed(self.device());
  beginOp();
  try {
    auto lock = graphLock();
    require(self.is_lazy(), "its destination is not on the lazy device");
    std::vector<Tensor> read;
    if (!fillsStorage(self)) read.push_back(self);
    if (source.defined() && source.is_lazy()) read.push_back(source);
    claimForTracing(read, self);
    write(self, make(self));
  } catch (const Error& refusal) {
    return fallBack(op, stack, refusal.what());
  }
  countCompiled(compiledCounter(op));
  torch::jit::drop(*stack, argumentCount - 1);
}

Value valueFor(const Tensor& self, const Tensor& source) {
  Value value = convert(read(source), self.scalar_type());
  return source.sizes() == self.sizes()
             ? value
             : apply("aten::expand", value,
                     {ops::sizes(shapeOf(self.sizes())), ops::Tensor(false)});
}

void fill(const OperatorHandle& op, Stack* stack) {
  c10::IValue given = op.schema().name() == "aten::zero_" ? 0 : stack->back();
  c10::Device device =
      torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor().device();
  if (given.isTensor() && given.toTensor().device() != device && given.toTensor().dim() == 0)
    given = given.toTensor().item();
  overwrite(op, stack, given.isTensor() ? given.toTensor() : Tensor(), [&](const Tensor& self) {
    if (given.isTensor()) {
      require(given.toTensor().dim() == 0, "it fills with one value");
      return valueFor(self, given.toTensor());
    }
    // Eager's own conversion raises its error for a number that does not fit.
    Tensor(at::detail::empty_cpu({self.numel() == 1 ? 1 : 2}, self.scalar_type()))
        .fill_(given.toScalar());
    Value filled = full(shapeOf(self.sizes()), numberOf(given.toScalar()), self.scalar_type());
    if (Recorder* recorder = Recorder::current())
      recorder->noteCall(static_cast<const OpNode&>(*filled.node).call());
    return filled;
  });
}

void copy(const OperatorHandle& op, Stack* stack) {
  Tensor self = torch::jit::peek(*stack, 0, 3).toTensor(),
         source = torch::jit::peek(*stack, 1, 3).toTensor();
  if (source.is_lazy() && source.device() != self.device()) {
    noteSite();
    self.copy_(download(source));
  } else if (!source.is_lazy() && fillsStorage(self)) {
    uploadInto(self, source);
  } else if (!self.is_same(source)) {
    at::assert_no_internal_overlap(self);
    at::assert_no_partial_overlap(self, source);
    OnDevice placed(self.device());
    if (!source.is_lazy()) source = uploadCopy(source);
    return overwrite(op, stack, source, [&](const Tensor&) {
      typeOf({self.scalar_type(), {}});
      return valueFor(self, source);
    });
  }
  torch::jit::drop(*stack, 2);
}

Tensor copyFrom(const Tensor& self, const Tensor& destination, bool /*nonBlocking*/) {
  countCompiled("lazy::_copy_from");
  return destination.copy_(self);
}

Tensor copyFromAndResize(const Tensor& self, const Tensor& destination) {
  countCompiled("lazy::_copy_from_and_resize");
  return destination.resize_(self.sizes()).copy_(self);
}

at::Scalar item(const Tensor& self) {
  noteSite();
  countCompiled("lazy::_local_scalar_dense");
  return download(self).item();
}

bool equal(const Tensor& a, const Tensor& b) {
  return a.sizes() == b.sizes() && a.eq(b).all().item<bool>();
}

/// Lets `parameter.data = ...` move a parameter to or from the device. `Module.to` then keeps each
/// parameter's identity, on which tied weights and optimizers depend.
bool canTakeData(const Tensor& self, const Tensor& source) {
  auto isPlain = [](const Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_lazy()) && tensor.layout() == at::kStrided &&
           !tensor.is_quantized() && !tensor.is_nested();
  };
  if (!isPlain(self) || !isPlain(source)) return false;
  // This question is all that the device hears of the assignment.
  auto lock = graphLock();
  noteReplacement(self, source);
  return true;
}

/// The storage as LTC's own kind of tensor, which its debugging functions expect.
Tensor ltcTensor(const Tensor& tensor) {
  auto lock = graphLock();
  claim(tensor);
  Storage& storage = Storage::of(tensor);
  if (!storage.contents().value)
    storage.assign(Contents::contiguous(full({int64_t(storage.bytes)}, ops::Tensor(0), at::kByte)));
  return ltc::CreateAtenFromLtcTensor(ltc::LazyTensor::Create(storage.shared_from_this()));
}

}  // namespace

void registerTensorKernels() {
  torch::Library& aten = library("aten", c10::DispatchKey::Lazy);
  aten.impl("empty.memory_format", empty)
      .impl("empty_strided", emptyStrided)
      .impl("_to_copy", toCopy)
      .impl("resize_", resize);
  aten.impl("set_.source_Storage_storage_offset", setWindow)
      .impl("set_.source_Storage", setStorage);
  aten.impl("set_.source_Tensor", setTensor).impl("set_", setEmpty);
  for (auto [name, arguments] : {std::pair("fill_.Scalar", 2), {"fill_.Tensor", 2}, {"zero_", 1}})
    implementByHand("aten", name, arguments, c10::KernelFunction::makeFromBoxedFunction<fill>());
  implementByHand("aten", "copy_", 3, c10::KernelFunction::makeFromBoxedFunction<copy>());
  aten.impl("_copy_from", copyFrom).impl("_copy_from_and_resize", copyFromAndResize);
  aten.impl("_local_scalar_dense", item)
      .impl("equal", equal)
      .impl("_has_compatible_shallow_copy_type", canTakeData);
  library("aten", c10::DispatchKey::AutogradLazy)
      .impl("_has_compatible_shallow_copy_type", canTakeData);
  library("lazuli").def("_ltc_tensor", ltcTensor);
}

}  // namespace lazuli::lazy
