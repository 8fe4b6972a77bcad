#include "runtime/onednn.h"

#include <omp.h>

#include "runtime/simd.h"
#include "runtime/steps.h"

namespace lazuli::runtime {

namespace {

bool hostHas(dnnl::cpu_isa wanted) {
  return (unsigned(dnnl::get_effective_cpu_isa()) & unsigned(wanted)) == unsigned(wanted);
}

dnnl::memory::data_type dataType(DType dtype) {
  return dtype == DType::BFloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

/// Not every limit can be asked for, so this tries. Dynamic teams must be off.
int threadsGiven(int asked) {
  if (asked == 1 || omp_in_parallel()) return 1;
  thread_local std::map<int, int> known;
  int& given = known[asked];
  if (given) return given;
#pragma omp parallel num_threads(asked)
  if (omp_get_thread_num() == 0) given = omp_get_num_threads();
  return given;
}

}  // namespace

int floatLanes() {
  static const int lanes = [] {
    require(hostHas(dnnl::cpu_isa::avx2), "Lazuli needs a processor with AVX2");
    return hostHas(dnnl::cpu_isa::avx512_core) ? 16 : 8;
  }();
  return lanes;
}

bool multipliesBfloat16() { return hostHas(dnnl::cpu_isa::avx512_core_bf16); }

namespace onednn {

const dnnl::engine& engine() {
  static const auto& instance = *new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return instance;
}

Layout strided(const Ints& shape, DType dtype, const Ints& strides) {
  return {shape, dataType(dtype), strides};
}

Layout anyLayout(const Ints& shape, DType dtype) {
  return {shape, dataType(dtype), dnnl::memory::format_tag::any};
}

dnnl::primitive_attr ownScratch() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

SureTeam::SureTeam() : SureTeam(omp_get_max_threads()) {}

SureTeam::SureTeam(int threads) : asked_(omp_get_max_threads()), wasDynamic_(omp_get_dynamic()) {
  omp_set_dynamic(0);
  if (int given = threadsGiven(threads); given != asked_) omp_set_num_threads(given);
}

SureTeam::~SureTeam() {
  if (omp_get_max_threads() != asked_) omp_set_num_threads(asked_);
  omp_set_dynamic(wasDynamic_);
}

Invocation::Invocation(const dnnl::primitive_desc_base& descriptor,
                       const std::vector<int>& arguments)
    : primitive_(descriptor.get()), stream_(engine()) {
  auto add = [&](int argument) {
    memories_.emplace_back(descriptor.query_md(dnnl::query::exec_arg_md, argument), engine(),
                           nullptr);
    arguments_.push_back({argument, memories_.back().get()});
  };
  for (int argument : arguments) add(argument);
  add(DNNL_ARG_SCRATCHPAD);
}

void Invocation::operator()(std::initializer_list<std::byte*> addresses) const {
  SureTeam team;
  for (size_t i = 0; i < addresses.size(); ++i) memories_[i].set_data_handle(addresses.begin()[i]);
  dnnl::error::wrap_c_api(dnnl_primitive_execute(primitive_.get(), stream_.get(),
                                                 int(arguments_.size()), arguments_.data()),
                          "a oneDNN primitive failed");
}

Invocation reorder(const Layout& from, const Layout& to) {
  SureTeam team;
  return {dnnl::reorder::primitive_desc(engine(), from, engine(), to, ownScratch()),
          {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

Packing packing(const Layout& from, const Layout& to) {
  Hash identity;
  for (const Layout& layout : {from, to})
    for (const Ints& part : {layout.get_dims(), layout.get_strides(), layout.get_inner_blks(),
                             layout.get_inner_idxs()})
      for (int64_t number : part) identity.add(part.size()).add(number);
  auto convert = [](const Layout& source, const Layout& target, std::byte* input,
                    std::byte* output) {
    Invocation copy = reorder(source, target);
    copy({input, output, Block(copy.scratchBytes()).data()});
  };
  return {identity.add(int(to.get_data_type())), to.get_size(),
          [=](std::byte* plain, std::byte* packed) { convert(from, to, plain, packed); },
          [=](std::byte* plain, std::byte* packed) { convert(to, from, packed, plain); }};
}

}  // namespace onednn
}  // namespace lazuli::runtime
