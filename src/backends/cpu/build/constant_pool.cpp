#include "backends/cpu/build/constant_pool.h"

#include "backends/cpu/jit/jit.h"
#include "backends/cpu/plan/planner.h"
#include "runtime/platform/fingerprint.h"
#include "runtime/platform/host.h"

namespace lazuli::cpu {

using runtime::HostBuffer;

ConstantPool::ConstantPool(int threads) : host_(runtime::hostMachine(threads)) {}

int ConstantPool::add(const targets::Weight& weight) {
  std::span bytes(const_cast<std::byte*>(weight.data.get()), weight.bytes());
  return add(std::make_shared<HostBuffer>(bytes, weight.data));
}

int ConstantPool::add(Buffer buffer) {
  Hash contents = runtime::fingerprint(host_, {buffer->bytes().get(), buffer->size()});
  auto [known, isNew] = byContents_.try_emplace(contents, int(all_.size()));
  if (isNew) all_.push_back(std::move(buffer));
  return known->second;
}

int ConstantPool::compute(mlir::func::FuncOp function, const std::vector<int>& operands) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  function.print(stream, mlir::OpPrintingFlags().assumeVerified());
  if (!compiled_.contains(text)) {
    SizeScope withoutGuards;
    PlannedFunction planned = plan(function, {}, {host_.isa, /*optimize=*/true});
    compiled_.try_emplace(text, std::move(planned.plan), compileKernels(planned.kernels));
  }
  const runtime::LoadedPlan& loaded = compiled_.at(text);
  auto [known, isNew] = computed_.try_emplace({&loaded, operands});
  if (!isNew) return known->second;
  std::vector<runtime::Input> inputs;
  for (int operand : operands) inputs.push_back({all_[operand]});
  runtime::Statistics statistics;
  return known->second = add(loaded.run(inputs, {host_, {}, statistics})[0]);
}

int ConstantPool::keep(int constant) {
  auto [known, isNew] = keptAs_.try_emplace(constant, int(kept_.size()));
  if (isNew) kept_.push_back({all_[constant]});
  return known->second;
}

void ConstantPool::want(int kept, const std::optional<runtime::PackedLayout>& layout) {
  auto& layouts = kept_[kept].layouts;
  // The others are made from the first, which is cheapest if that is plain.
  if (!llvm::is_contained(layouts, layout))
    layouts.insert(layout ? layouts.end() : layouts.begin(), layout);
}

std::vector<runtime::file::Constant> ConstantPool::write(
    const std::function<int64_t(std::span<const std::byte>)>& append) const {
  std::vector<runtime::file::Constant> constants;
  for (auto [buffer, layouts] : kept_) {
    std::vector<runtime::file::Form>& forms = constants.emplace_back(buffer->size()).forms;
    const std::shared_ptr<std::byte> plain = buffer->bytes();
    if (layouts.empty()) layouts.emplace_back();
    for (const std::optional<runtime::PackedLayout>& layout : layouts) {
      std::span<std::byte> bytes(plain.get(), buffer->size());
      runtime::Block packed;
      if (layout) {
        const runtime::Packing packing = runtime::file::packingOf(*layout, host_);
        const size_t size = packing.bytesFor ? packing.bytesFor(plain.get()) : packing.bytes;
        bytes = {(packed = runtime::Block(size)).data(), size};
        std::ranges::fill(bytes, std::byte(0));
        packing.pack(plain.get(), bytes.data());
      }
      forms.push_back({layout, append(bytes), std::ssize(bytes)});
    }
  }
  return constants;
}

}  // namespace lazuli::cpu
