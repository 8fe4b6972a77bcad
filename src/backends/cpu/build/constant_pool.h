#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <functional>

#include "runtime/file/description.h"
#include "runtime/run/loaded_plan.h"
#include "targets/weight.h"

namespace lazuli::cpu {

/// The tensors that a file may hold. Equal bytes are one constant, which is how functions share
/// their weights.
class ConstantPool {
 public:
  explicit ConstantPool(int threads);

  int add(const targets::Weight& weight);
  /// The result of a function of constants, in the prim dialect. It is worked out on the host.
  int compute(mlir::func::FuncOp function, const std::vector<int>& operands);

  /// Its number in the file, which holds only those that this is asked for.
  int keep(int constant);
  /// Has the file hold a kept constant in this layout, or plain.
  void want(int kept, const std::optional<runtime::PackedLayout>& layout);
  /// Packs and writes the kept ones. `append` gives the offset at which it has put the bytes.
  std::vector<runtime::file::Constant> write(
      const std::function<int64_t(std::span<const std::byte>)>& append) const;

 private:
  using Buffer = std::shared_ptr<runtime::HostBuffer>;
  struct Kept {
    Buffer buffer;
    std::vector<std::optional<runtime::PackedLayout>> layouts;
  };

  int add(Buffer buffer);

  runtime::Machine host_;
  std::vector<Buffer> all_;
  std::map<Hash, int> byContents_;
  std::map<std::string, runtime::LoadedPlan> compiled_;  // by the function's text
  std::map<std::pair<const runtime::LoadedPlan*, std::vector<int>>, int> computed_;
  std::map<int, int> keptAs_;
  std::vector<Kept> kept_;
};

}  // namespace lazuli::cpu
