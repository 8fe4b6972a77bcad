#include "backends/pjrt/entry_function.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/BuiltinOps.h>

#include "backends/pjrt/exact_arithmetic.h"
#include "ir/element_type.h"
#include "ir/module.h"
#include "targets/printing.h"

using namespace mlir;

namespace lazuli::pjrt {
namespace {

BufferType describe(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  return {int(dtypeOfElement(tensor.getElementType()).value()), tensor.getShape().vec()};
}

/// Gives the function a vector, from which it takes these of its arguments.
void joinNumbers(func::FuncOp function, const std::vector<size_t>& numbers, Type element) {
  if (numbers.empty()) return;
  OpBuilder builder(function.getBody());
  Location location = function.getLoc();
  Value all =
      function.front().addArgument(RankedTensorType::get({std::ssize(numbers)}, element), location);
  auto emit = [&](StringRef name, Value operand, Type type, ArrayRef<NamedAttribute> attributes) {
    return builder
        .create(location, builder.getStringAttr("stablehlo." + name), operand, type, attributes)
        ->getResult(0);
  };
  auto at = [&](StringRef name, int64_t place) {
    return builder.getNamedAttr(name, builder.getDenseI64ArrayAttr({place}));
  };
  for (int64_t place = 0; size_t number : numbers) {
    Value argument = function.getArgument(number);
    Value value =
        emit("slice", all, RankedTensorType::get({1}, element),
             {at("start_indices", place), at("limit_indices", place + 1), at("strides", 1)});
    value = emit("reshape", value, RankedTensorType::get({}, element), {});
    argument.replaceAllUsesWith(value.getType() == argument.getType()
                                    ? value
                                    : emit("convert", value, argument.getType(), {}));
    ++place;
  }
}

}  // namespace

EntryFunction::EntryFunction(Module& module, std::span<const ArgumentRole> roles) {
  func::FuncOp function = module.function();
  keepArithmeticExact(function);
  Builder builder(function);
  for (Type type : function.getResultTypes()) results.push_back(describe(type));
  SmallVector<DictionaryAttr> attributes;
  std::vector<bool> hasDonor(results.size());
  for (auto [number, argument] : llvm::enumerate(function.getArguments())) {
    if (argument.use_empty()) continue;
    BufferType type = describe(argument.getType());
    if (number >= roles.size() || roles[number].isNumber) {
      (isFloat(DType(type.dtype)) ? reals : integers).push_back(number);
      continue;
    }
    // Memory that is not resident is PyTorch's.
    int heir = roles[number].resident ? roles[number].donatedTo : -1;
    NamedAttrList own;
    if (heir >= 0 && !hasDonor[heir] && results[heir] == type) {
      hasDonor[heir] = true;
      own.set("tf.aliasing_output", builder.getI32IntegerAttr(heir));
    }
    attributes.push_back(own.getDictionary(builder.getContext()));
    tensors.push_back({number, std::move(type)});
  }
  joinNumbers(function, reals, builder.getF64Type());
  joinNumbers(function, integers, builder.getI64Type());
  Block& body = function.front();
  body.eraseArguments([](BlockArgument argument) { return argument.use_empty(); });
  attributes.resize(body.getNumArguments(), builder.getDictionaryAttr({}));
  function.setType(builder.getFunctionType(body.getArgumentTypes(), function.getResultTypes()));
  function.setAllArgAttrs(attributes);
  function.removeResAttrsAttr();
  text = targets::portableText(module, /*withLocations=*/false);
}

}  // namespace lazuli::pjrt
