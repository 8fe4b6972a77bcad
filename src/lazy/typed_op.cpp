#include "lazy/typed_op.h"

#include <bit>

#include "ops/builder/check_count.h"
#include "support/lru_cache.h"

namespace lazuli::lazy {

Hash Origin::hash() const {
  Hash hash;
  for (SourceLine each : {site.caller, site.script}) hash.add(uintptr_t(each.file)).add(each.line);
  return hash.add(scalarsVary);
}

Origin& currentOrigin() {
  thread_local Origin origin;
  return origin;
}

TypedOp::TypedOp(const ops::OpDefinition& op, ops::Operand::List arguments)
    : call(op, std::move(arguments), currentOrigin().site, currentOrigin().scalarsVary),
      kind(ltc::OpKind::Get(op.name.substr(0, op.name.find('.')))) {
  int64_t checksBefore = ops::checksMade();
  for (const ops::Operand& result : op(call.arguments)) {
    const ops::Tensor* tensor = result.tensor();
    strides.push_back(tensor ? std::optional(evaluate(tensor->strides(), {})) : std::nullopt);
    if (tensor) shapes.emplace_back(at::ScalarType(tensor->dtype), evaluate(tensor->shape, {}));
  }
  hasCheck = ops::checksMade() != checksBefore;
}

void ArgumentKey::addNumbers(const ops::Operand& numbers) {
  if (numbers.isNone()) return void(add(Tag::None));
  if (const ops::Operand::List* list = numbers.list()) {
    addList(list->size());
    for (const ops::Operand& element : *list) addNumbers(element);
    return;
  }
  const ops::Number& number = numbers.tensor()->number.value();
  add(Tag::Number).add(number.index());
  if (const auto* size = std::get_if<Size>(&number))
    hash_.add(size->example());
  else if (const auto* real = std::get_if<double>(&number))
    hash_.add(std::bit_cast<uint64_t>(*real));
  else
    hash_.add(std::get<bool>(number));
}

void ArgumentKey::addTensor(at::ScalarType dtype, c10::IntArrayRef sizes,
                            c10::IntArrayRef strides) {
  add(Tag::Tensor).add(uint64_t(dtype));
  for (c10::IntArrayRef list : {sizes, strides}) {
    hash_.add(list.size());
    for (int64_t each : list) hash_.add(each);
  }
}

TypedOpPtr typedOp(const ops::OpDefinition& op, const ArgumentKey& key,
                   c10::function_ref<ops::Operand::List()> spellOut) {
  // Together these bound the memory.
  constexpr int kOpsKept = 4096, kMostArguments = 64;
  static auto& known = *new LruCache<TypedOpPtr>(kOpsKept);
  Hash whole = currentOrigin().hash().add(uintptr_t(&op)).add(key.hash());
  if (const TypedOpPtr* found = known.find(whole)) return *found;
  auto made = std::make_shared<const TypedOp>(op, spellOut());
  if (key.count() <= kMostArguments) known.insert(whole, made);
  return made;
}

}  // namespace lazuli::lazy
