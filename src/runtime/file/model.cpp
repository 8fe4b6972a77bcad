#include "runtime/file/model.h"

#include <cstring>
#include <utility>

#include "runtime/file/encoding.h"
#include "runtime/file/imports.h"
#include "runtime/file/validate.h"
#include "runtime/run/preparer.h"

namespace lazuli::runtime::file {
namespace {

InstructionSet instructionSetFor(Processor wanted) {
  constexpr Processor kOurs = kIsArm ? Processor::Arm : Processor::X86;
  if (wanted != kOurs)
    throw FileError(std::format(
        "it is built for {}, and this processor is {}; build it with that as the cpu",
        wanted == Processor::Arm || wanted == Processor::X86 ? kProcessorNames[int(wanted)]
                                                             : "an unknown processor",
        kProcessorNames[int(kOurs)]));
  try {
    InstructionSet isa = hostInstructionSet();
    return isa == InstructionSet::Avx512Bfloat16 ? InstructionSet::Avx512 : isa;
  } catch (const Error& error) {
    throw FileError(error.what());
  }
}

}  // namespace

Model::Model(Mapping file)
    : file_(std::move(file)),
      parts_(split({file_.start.get(), file_.bytes})),
      isa_(instructionSetFor(parts_.header.processor)) {
  try {
    load();
  } catch (const Error& error) {
    throw FileError(std::format("it is damaged: {}", error.what()));
  }
}

void Model::load() {
  description_ = decode(parts_.description);
  validate(description_, parts_.weights.size());
  const std::shared_ptr<std::byte> code = loadCode();
  for (const Constant& constant : description_.constants)
    constants_.push_back(loadConstant(constant));
  for (Function& function : description_.functions)
    for (Program& program : function.programs)
      for (Stage& stage : program.stages) {
        Plans& plans = plans_[&stage];
        for (auto& [plan, entries] : std::exchange(stage.plans, {})) {
          if (plan.isa != isa_) continue;
          KernelTable kernels;
          for (int64_t entry : entries)
            kernels.emplace_back(code, reinterpret_cast<KernelFunction*>(code.get() + entry));
          plans.push_back(std::make_unique<LoadedPlan>(std::move(plan), std::move(kernels)));
        }
        require(!plans.empty(), "it has no plan for {}", kInstructionSetNames[int(isa_)]);
      }
  description_.code.clear();
}

std::shared_ptr<std::byte> Model::loadCode() const {
  auto code = std::ranges::find(description_.code, isa_, &Code::isa);
  require(code != description_.code.end(), "it has no code for {}",
          kInstructionSetNames[int(isa_)]);
  std::vector<std::byte> image = code->image;
  for (size_t i = 0; i < code->imports.size(); ++i) {
    void* address = findImport(code->imports[i]);
    require(address, "its code calls {}, which this runtime lacks", code->imports[i]);
    std::memcpy(&image[i * sizeof(address)], &address, sizeof(address));
  }
  return mapCode(image);
}

std::shared_ptr<HostBuffer> Model::loadConstant(const Constant& constant) const {
  auto dataOf = [&](const Form& form) {
    return std::shared_ptr<std::byte>(file_.start,
                                      const_cast<std::byte*>(parts_.weights.data()) + form.offset);
  };
  const Form& first = constant.forms[0];
  auto buffer =
      !first.layout
          ? HostBuffer::ofConstant(constant.bytes, dataOf(first))
          : HostBuffer::ofConstant(
                constant.bytes, [layout = *first.layout, packed = dataOf(first)](std::byte* plain) {
                  packingOf(layout, hostMachine(1)).unpack(plain, packed.get());
                });
  for (const Form& form : constant.forms)
    if (form.layout) Preparer::supply(*buffer, *form.layout, dataOf(form));
  return buffer;
}

void Model::verify() const {
  if (Checksum().add(parts_.weights).value() != parts_.header.weightChecksum)
    throw FileError("it is damaged: the checksum of its weights does not match");
}

}  // namespace lazuli::runtime::file
