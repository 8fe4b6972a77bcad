// What the steps that call oneDNN share.

#pragma once

#include <dnnl.hpp>

#include "runtime/memory.h"
#include "runtime/step.h"

namespace lazuli::runtime::onednn {

using Layout = dnnl::memory::desc;

const dnnl::engine& engine();
Layout strided(const Ints& shape, DType dtype, const Ints& strides);
/// Leaves the layout to the primitive.
Layout anyLayout(const Ints& shape, DType dtype);
/// Makes a primitive take its scratch memory from us, so that running it allocates nothing.
dnnl::primitive_attr ownScratch();

/// oneDNN divides a primitive's work when it is made, and leaves undone the share of a thread that
/// OpenMP withholds. While this lives, OpenMP promises only the threads that it then gives.
class SureTeam {
 public:
  SureTeam();
  explicit SureTeam(int threads);
  SureTeam(const SureTeam&) = delete;
  SureTeam& operator=(const SureTeam&) = delete;
  ~SureTeam();

 private:
  int asked_, wasDynamic_;
};

/// A primitive with its memory objects, which are pointed at new addresses for each call.
class Invocation {
 public:
  /// `arguments` are `DNNL_ARG_*` numbers. Scratch memory is implied as a last one.
  Invocation(const dnnl::primitive_desc_base& descriptor, const std::vector<int>& arguments);

  size_t scratchBytes() const { return aligned(memories_.back().get_desc().get_size()); }
  void operator()(std::initializer_list<std::byte*> addresses) const;

 private:
  dnnl::primitive primitive_;
  dnnl::stream stream_;
  std::vector<dnnl::memory> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

Invocation reorder(const Layout& from, const Layout& to);
Packing packing(const Layout& from, const Layout& to);

}  // namespace lazuli::runtime::onednn
