// What the steps that call oneDNN share.

#pragma once

#include <dnnl.hpp>

#include "runtime/core/binder.h"
#include "runtime/platform/memory.h"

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
class FixedTeam {
 public:
  explicit FixedTeam(int threads);
  FixedTeam(const FixedTeam&) = delete;
  FixedTeam& operator=(const FixedTeam&) = delete;
  ~FixedTeam();

 private:
  int asked_, wasDynamic_;
};

/// A primitive that was made for a team of `threads`. Any number of runs may call it at once.
class Invocation {
 public:
  /// `arguments` are `DNNL_ARG_*` numbers. Scratch memory is implied as a last one.
  Invocation(int threads, const dnnl::primitive_desc_base& descriptor, std::vector<int> arguments);

  size_t scratchBytes() const { return aligned(layouts_.back().get_size()); }
  void operator()(std::initializer_list<std::byte*> addresses) const;

 private:
  int threads_;
  dnnl::primitive primitive_;
  std::vector<int> arguments_;
  std::vector<Layout> layouts_;
};

Invocation reorder(int threads, const Layout& from, const Layout& to);
Packing packing(int threads, const Layout& from, const Layout& to);

}  // namespace lazuli::runtime::onednn
