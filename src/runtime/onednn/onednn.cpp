#include "runtime/onednn/onednn.h"

#include <omp.h>

namespace lazuli::runtime::onednn {
namespace {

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

FixedTeam::FixedTeam(int threads) : asked_(omp_get_max_threads()), wasDynamic_(omp_get_dynamic()) {
  omp_set_dynamic(0);
  if (int given = threadsGiven(threads); given != asked_) omp_set_num_threads(given);
}

FixedTeam::~FixedTeam() {
  if (omp_get_max_threads() != asked_) omp_set_num_threads(asked_);
  omp_set_dynamic(wasDynamic_);
}

Invocation::Invocation(int threads, const dnnl::primitive_desc_base& descriptor,
                       std::vector<int> arguments)
    : threads_(threads), primitive_(descriptor.get()), arguments_(std::move(arguments)) {
  arguments_.push_back(DNNL_ARG_SCRATCHPAD);
  for (int argument : arguments_)
    layouts_.push_back(descriptor.query_md(dnnl::query::exec_arg_md, argument));
}

void Invocation::operator()(std::initializer_list<std::byte*> addresses) const {
  thread_local const dnnl::stream stream(engine());
  FixedTeam team(threads_);
  std::unordered_map<int, dnnl::memory> memories;
  for (size_t i = 0; i < addresses.size(); ++i)
    memories.emplace(arguments_[i], dnnl::memory(layouts_[i], engine(), addresses.begin()[i]));
  primitive_.execute(stream, memories);
}

Invocation reorder(int threads, const Layout& from, const Layout& to) {
  FixedTeam team(threads);
  return {threads,
          dnnl::reorder::primitive_desc(engine(), from, engine(), to, ownScratch()),
          {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

Packing packing(int threads, const Layout& from, const Layout& to) {
  Ints identity{int(to.get_data_type())};
  for (const Layout& layout : {from, to})
    for (const Ints& part : {layout.get_dims(), layout.get_strides(), layout.get_inner_blks(),
                             layout.get_inner_idxs()})
      for (int64_t number : part) identity.insert(identity.end(), {std::ssize(part), number});
  auto convert = [threads](const Layout& source, const Layout& target, std::byte* input,
                           std::byte* output) {
    Invocation copy = reorder(threads, source, target);
    copy({input, output, Block(copy.scratchBytes()).data()});
  };
  return {{PackedLayout::Library, identity},
          to.get_size(),
          [=](std::byte* plain, std::byte* packed) { convert(from, to, plain, packed); },
          [=](std::byte* plain, std::byte* packed) { convert(to, from, packed, plain); }};
}

}  // namespace lazuli::runtime::onednn
