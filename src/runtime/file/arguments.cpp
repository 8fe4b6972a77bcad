#include "runtime/file/arguments.h"

namespace lazuli::runtime::file {
namespace {

template <typename... Args>
[[noreturn]] void refuse(std::format_string<Args...> format, Args&&... args) {
  throw InputError(std::format(format, std::forward<Args>(args)...));
}

/// The function reads all its inputs before it writes any.
void refuseOverlaps(const Function& function, const std::vector<std::span<std::byte>>& all) {
  for (const std::optional<Operand>& updated : function.updates) {
    if (!updated || updated->kind != Operand::Input) continue;
    const std::span written = all[updated->index];
    for (int i = 0; i < std::ssize(all); ++i)
      if (i != updated->index &&
          std::max(written.data(), all[i].data()) <
              std::min(written.data() + written.size(), all[i].data() + all[i].size()))
        refuse("{} and {} share memory, and the function updates one",
               function.inputs[updated->index].name, function.inputs[i].name);
  }
}

}  // namespace

std::span<std::byte> checkedBytes(const Port& port, const TensorView& given) {
  const Shape shape(given.shape.begin(), given.shape.end());
  const bool hasRank = port.shape.size() == shape.size();
  std::string misfits;
  for (size_t dim = 0; hasRank && dim < shape.size(); ++dim)
    if (port.shape[dim] >= 0 && port.shape[dim] != given.shape[dim])
      misfits += std::format("; {}.shape[{}] must be {}", port.name, dim, port.shape[dim]);
  if (given.dtype != port.dtype || !hasRank || !misfits.empty())
    refuse("{} should be {} of shape [{}], not {} of shape {}{}", port.name, port.dtype,
           listOf(port.sizeNames, std::identity()), given.dtype, shape, misfits);
  try {
    requireValid(shape);
  } catch (const Error& error) {
    refuse("{}: {}", port.name, error.what());
  }
  const size_t width = byteWidth(port.dtype), bytes = numel(shape).example() * width;
  if (bytes && !given.data) refuse("the data of {} is NULL", port.name);
  if (bytes && uintptr_t(given.data) % width)
    refuse("the data of {} is not aligned to {} bytes", port.name, width);
  return {given.data, bytes};
}

Arguments checkedArguments(const Function& function, std::span<const TensorView> given) {
  if (given.size() != function.inputs.size())
    refuse("{} takes ({}), but got {} input{}", function.name, listOf(function.inputs, &Port::name),
           given.size(), given.size() == 1 ? "" : "s");
  Arguments arguments{{}, function.rules.unknownSymbols()};
  for (size_t i = 0; i < given.size(); ++i)
    arguments.bytes.push_back(checkedBytes(function.inputs[i], given[i]));
  try {
    for (size_t i = 0; i < given.size(); ++i)
      function.rules.bind(arguments.symbols, function.inputs[i].name, function.inputSizes[i],
                          given[i].shape);
    function.rules.check(arguments.symbols);
  } catch (const Error& error) {
    throw InputError(error.what());
  }
  refuseOverlaps(function, arguments.bytes);
  return arguments;
}

}  // namespace lazuli::runtime::file
